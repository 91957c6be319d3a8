import datetime
from collections.abc import Hashable, Mapping
from typing import Any, TypeAlias

import numpy as np

from stream_nb.engine.core import Core

_Time: TypeAlias = float | datetime.date | datetime.timedelta | np.datetime64 | None

def as_record(x: Mapping[Any, Any]) -> dict[Any, Any]: ...

class RowMethods:
    _core: Core
    def learn_one(
        self, x: Mapping[Any, Any], y: Hashable, w: float = 1.0, t: _Time = None
    ) -> None: ...
    def unlearn_one(
        self, x: Mapping[Any, Any], y: Hashable, w: float = 1.0, t: _Time = None
    ) -> None: ...
    def predict_one(self, x: Mapping[Any, Any], **kwargs: Any) -> Any: ...
    def predict_proba_one(self, x: Mapping[Any, Any], **kwargs: Any) -> dict[Any, float]: ...
    def joint_log_likelihood(self, x: Mapping[Any, Any]) -> dict[Any, float]: ...
