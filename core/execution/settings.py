"""Settings that workers must share with their parent."""

import json
import sys


def settings_as_environment() -> dict[str, str]:
    """What a script put into `fsspec.config.conf`, in the form that a new process on this machine reads."""
    settings = sys.modules["fsspec"].config.conf if "fsspec" in sys.modules else {}
    return {f"FSSPEC_{name.upper()}": json.dumps(options, default=str) for name, options in settings.items()}
