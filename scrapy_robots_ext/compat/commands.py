"""Which of Scrapy's commands is running. Scrapy records it nowhere, not even in `sys.argv`."""

import sys
from threading import main_thread
from traceback import walk_stack

_PACKAGE = "scrapy.commands."


def running_command() -> str | None:
    """Return a name such as "fetch". The shell runs its crawler on another thread than itself."""
    innermost = sys._current_frames().get(main_thread().ident or 0)
    modules = (str(frame.f_globals.get("__name__")) for frame, _ in walk_stack(innermost))
    return next(
        (name.removeprefix(_PACKAGE) for name in modules if name.startswith(_PACKAGE)), None
    )
