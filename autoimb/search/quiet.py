"""Silence the dependencies during a fit."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import optuna

from autoimb.utils.threads import no_warnings, shared
from autoimb.utils.tracking import no_autologging


@shared
@contextmanager
def quiet() -> Iterator[None]:
    """No warnings, no Optuna logs and no MLflow runs. Their settings are restored afterwards."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(logging.ERROR)
    try:
        with no_warnings(), no_autologging():
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)
