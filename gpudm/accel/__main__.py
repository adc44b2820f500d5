"""Run a script or a module as Python would, with scikit-learn on gpudm's kernels."""

import argparse
import gc
import runpy
import sys
from pathlib import Path

from gpudm import accel
from gpudm.errors import InputError


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m gpudm.accel", description=__doc__)
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    parser.add_argument("--force", action="store_true", help="also take inputs too small to gain")
    parser.add_argument("--quiet", action="store_true", help="print no summary")
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module, not a script")
    parser.add_argument("command", nargs=argparse.PARSER, metavar="SCRIPT", help="and its own arguments")
    options = parser.parse_args()
    target = options.command[0]
    if not (options.is_module or Path(target).exists()):
        parser.error(f"There is no file {target!r}. To run a module, put -m before its name.")
    # Searching the libraries' objects for garbage, now and at exit, would double the cost of loading them.
    gc.disable()
    try:
        accel.install(device=options.device, force=options.force)
    except InputError as error:
        parser.error(str(error))
    gc.freeze()
    gc.enable()
    sys.argv = sys.argv[-len(options.command) :]
    try:
        if options.is_module:
            runpy.run_module(target, run_name="__main__", alter_sys=True)
        else:
            if not sys.flags.safe_path:
                sys.path[0] = str(Path(target).resolve().parent)
            runpy.run_path(str(Path(target).absolute()), run_name="__main__")
    finally:
        if not options.quiet:
            print(accel.summary(), file=sys.stderr)


if __name__ == "__main__":
    main()
