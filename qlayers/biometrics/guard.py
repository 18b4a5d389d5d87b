"""Starts `apply_biometrics`. Python ends a failed import with the status 1, which for `verify` means "rejected"."""

import sys
import traceback


def apply_biometrics() -> None:
    try:
        from qlayers.biometrics import cli
    except Exception:
        traceback.print_exc()
        sys.exit(2)
    cli.apply_biometrics()
