"""Running the command, or a script, in a process of its own, without importing the libraries again each time."""

import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.preloading"])


def _main(script, arguments, cwd, environment, outputs):
    from daskseed.cli.main import main

    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    for number, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY), number)
    sys.argv = ["daskseed", *arguments]
    runpy.run_path(script, run_name="__main__") if script else main()


def run_command(arguments, cwd, script=None, **options):
    """The exit status, standard output and standard error. With `options`, it is a plain subprocess."""
    if options:
        command = [sys.executable, "-m", "daskseed", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300, cwd=cwd, **options)
        return done.returncode, done.stdout, done.stderr
    with tempfile.NamedTemporaryFile("r") as printed, tempfile.NamedTemporaryFile("r") as errors:
        process = _CONTEXT.Process(
            target=_main, args=(script, arguments, cwd, dict(os.environ), [printed.name, errors.name])
        )
        process.start()
        process.join()
        return process.exitcode, printed.read(), errors.read()
