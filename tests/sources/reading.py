from stream_nb.sources import Reader, ReadOptions
from tests.conftest import ROOT

PENGUINS = ROOT / "docs" / "penguins.csv"


def read(source, **options):
    """Every record as a dict without its missing values, and with its label under "y"."""
    return records_of(Reader(source, ReadOptions(**options)))


def records_of(reader):
    records = []
    for rows in reader:
        labels = [None] * len(rows) if rows.labels is None else rows.labels.to_pylist()
        features = rows.features.to_pylist() or [{}] * len(rows)
        for x, y in zip(features, labels, strict=True):
            records.append({k: v for k, v in (x | {"y": y}).items() if v is not None})
    return records


def saved(folder, content, name="data.csv"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
