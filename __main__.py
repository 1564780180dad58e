"""`python THIS_FOLDER doctor`: the command line of a copy in custom_nodes, which pip never saw."""

import importlib.machinery
import importlib.util
import sys
from pathlib import Path

PACKAGE = Path(__file__).parent / "python/rdna35_native"
OLDEST_PYTHON = (3, 12)


def import_bundled_package() -> None:
    """Imports this folder's package if it has binaries that suit this Python.

    It takes the usual name, so that no installed copy can register the operators a second time.
    """
    if sys.version_info < OLDEST_PYTHON:  # it could not even parse the package
        raise ImportError(f"rdna35-native needs Python 3.12 or later, and this is {sys.version}")
    binaries = (PACKAGE / f"_C{suffix}" for suffix in importlib.machinery.EXTENSION_SUFFIXES)
    if any(binary.exists() for binary in binaries) and PACKAGE.name not in sys.modules:
        spec = importlib.util.spec_from_file_location(PACKAGE.name, PACKAGE / "__init__.py")
        sys.modules[PACKAGE.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[PACKAGE.name])


if __name__ == "__main__":
    import_bundled_package()
    sys.path.append(str(PACKAGE.parent))  # the last resort, which says what to do
    from rdna35_native.cli.commands import main

    main()
