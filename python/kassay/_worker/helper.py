"""A process that runs the user's code for the leader of a check, which must stay fit to fork."""

import os
import signal
import traceback
from multiprocessing.connection import Connection, Pipe
from typing import Any, NoReturn

from kassay import _core
from kassay._job import Job
from kassay._worker.user_code import UserCode


class Lost(Exception):
    """The code crashed or hung."""


def _serve(connection: Connection, job: Job, device: str) -> NoReturn:
    try:
        _core.die_with_parent()
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        user = UserCode(job, device, lambda begins: connection.send(("pause", begins)))
        while True:
            method, arguments = connection.recv()
            try:
                connection.send(("done", getattr(user, method)(*arguments)))
            except ValueError as error:
                connection.send(("error", ValueError(str(error))))
            except Exception:
                connection.send(("error", RuntimeError(traceback.format_exc())))
    finally:
        os._exit(0)


class Helper:
    def __init__(self, job: Job, device: str) -> None:
        self.job, self.device, self.process = job, device, 0

    def call(self, method: str, *arguments: Any, timeout: float | None = None) -> Any:
        """That method of UserCode."""
        if self.process == 0:
            self.connection, theirs = Pipe()
            self.process = os.fork()
            if self.process == 0:
                _serve(theirs, self.job, self.device)
            theirs.close()
        self.connection.send((method, arguments))
        limit = timeout
        try:
            while self.connection.poll(limit):
                kind, value = self.connection.recv()
                if kind == "error":
                    raise value
                if kind == "done":
                    return value
                limit = None if value else timeout
        except (EOFError, ConnectionError):
            pass
        self.stop()
        raise Lost

    def stop(self) -> None:
        if self.process != 0:
            os.kill(self.process, signal.SIGKILL)
            os.waitpid(self.process, 0)
            self.connection.close()
            self.process = 0
