"""MLflow's autologging, which would otherwise record every inner fit as a run of its own.

MLflow is never imported here. If the user has not imported it, autologging cannot be on.
"""

import sys
import warnings
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, cast

from autoimb.errors import AutoImbWarning

_AUTOLOGGING = "mlflow.utils.autologging_utils"


def no_autologging() -> AbstractContextManager[Any]:
    autologging = sys.modules.get(_AUTOLOGGING)
    if autologging is None:
        return nullcontext()
    return cast(AbstractContextManager[Any], autologging.disable_autologging())


def log_fit(params: Mapping[str, object], metrics: Mapping[str, float]) -> None:
    """If scikit-learn's autologging is on, record a whole fit in the active run, or else in a new one."""
    autologging = sys.modules.get(_AUTOLOGGING)
    if autologging is None or autologging.autologging_is_disabled("sklearn"):
        return
    mlflow = sys.modules["mlflow"]
    try:
        with nullcontext() if mlflow.active_run() else mlflow.start_run():
            mlflow.log_metrics(dict(metrics))
            mlflow.log_params(dict(params))
    except Exception as error:  # A tracking server's fault must not lose the model.
        warnings.warn(f"MLflow could not record the fit: {error}", AutoImbWarning, stacklevel=3)
