"""Events with a number, a skewed number, a category and an id, and ways to break them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

FAULTS = {
    "zeroed": ("age", lambda column: pc.multiply(column, 0.0)),
    "rescaled": ("amount", lambda column: pc.multiply(column, 1.5)),
    "nulled": ("town", lambda column: pa.nulls(len(column), column.type)),
    "renamed": ("age", None),
    "constant": ("town", lambda column: pa.repeat("town0", len(column))),
    "recoded": ("town", pc.utf8_upper),
}


def events(count, seed=0):
    rng = np.random.default_rng(seed)
    age = rng.normal(40, 12, count).round()
    return pa.table(
        {
            "age": age,
            "amount": rng.lognormal(3, 0.5, count),
            "town": [f"town{n}" for n in rng.geometric(0.3, count) - 1],
            "visit": [f"v{seed}-{n}" for n in range(count)],
            "y": np.where(age + rng.normal(0, 8, count) > 48, "yes", "no"),
        }
    )


def broken(table, fault):
    field, change = FAULTS[fault]
    if change is None:
        return table.rename_columns({field: "years"})
    return table.set_column(table.column_names.index(field), field, change(table[field]))


def learn(stream, *tables):
    for table in tables:
        stream.learn_many(table.drop_columns("y"), table["y"])
    return stream.summary().alarms


def active(alarms, kind="feature"):
    return [alarm["feature"] for alarm in alarms if alarm["active"] and alarm["kind"] == kind]
