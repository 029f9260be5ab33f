"""Let threadpoolctl see and limit the core's threads, whichever of the two is imported first."""

from __future__ import annotations

import importlib.util
import os
import sys
from typing import Any

from . import _core


def _register(threadpoolctl: Any) -> None:
    if not hasattr(threadpoolctl, "register"):  # It takes other libraries from version 3.2 on.
        return

    class Controller(threadpoolctl.LibController):
        user_api = internal_api = "nearkin"
        filename_prefixes = (os.path.basename(_core.__file__).lower(),)
        check_symbols = ("PyInit__core",)

        def set_additional_attributes(self) -> None:
            # Other packages have a _core too. A library without the symbols is passed over.
            if not os.path.samefile(self.filepath, _core.__file__):
                self.dynlib = None

        def get_num_threads(self) -> int:
            return _core.thread_count()

        def set_num_threads(self, num_threads: int) -> None:
            # A limit ends by setting the old count, which must not stay on as a cap.
            _core.set_thread_limit(None)
            if 0 < num_threads != _core.thread_count():
                _core.set_thread_limit(num_threads)

        def get_version(self) -> str:
            return _core.__version__

    threadpoolctl.register(Controller)


class _Watcher:
    """An import finder that has the usual ones load threadpoolctl, and then registers with it."""

    searching = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "threadpoolctl" or self.searching:
            return None
        self.searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self.searching = False
        if spec is not None:
            load = spec.loader.exec_module

            def load_and_register(module: Any) -> None:
                load(module)
                if module.__name__ == name:  # A loader may serve many modules.
                    _register(module)

            spec.loader.exec_module = load_and_register
        return spec


def join_threadpoolctl() -> None:
    """Register now if threadpoolctl is loaded, and otherwise when it is."""
    if sys.modules.get("threadpoolctl"):
        _register(sys.modules["threadpoolctl"])
    else:
        sys.meta_path.insert(0, _Watcher())
