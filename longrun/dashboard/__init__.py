"""The page behind `longrun dashboard`. It needs the `dashboard` extra."""

from longrun.dashboard.app import create_app

__all__ = ["create_app"]
