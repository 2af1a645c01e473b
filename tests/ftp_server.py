"""An FTP server on loopback, whose disk can be filled and which can be stopped."""

import errno
import logging
import threading
from pathlib import Path

from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.filesystems import AbstractedFS
from pyftpdlib.handlers import FTPHandler
from pyftpdlib.ioloop import IOLoop
from pyftpdlib.servers import FTPServer

PASSWORD = "open-sesame-42"


class FtpServer:
    def __init__(self, folder: Path):
        folder.mkdir(exist_ok=True)
        self.folder, self.full, self._stopping = folder, False, threading.Event()
        server = self

        class Disk(AbstractedFS):
            def open(self, filename, mode):
                file = super().open(filename, mode)
                if server.full and mode != "rb":
                    file.close()
                    raise OSError(errno.ENOSPC, "No space left on device")
                return file

        class Handler(FTPHandler):
            authorizer, abstracted_fs, auth_failed_timeout = DummyAuthorizer(), Disk, 0.001

        # With no handler, it would set up logging for the whole process.
        logging.getLogger("pyftpdlib").addHandler(logging.NullHandler())
        Handler.authorizer.add_user("ann", PASSWORD, str(folder), perm="elradfmw")
        self._server = FTPServer(("127.0.0.1", 0), Handler, ioloop=IOLoop())
        self.url = f"ftp://ann:{PASSWORD}@127.0.0.1:{self._server.address[1]}/team/store"
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def _serve(self):
        while not self._stopping.is_set():
            self._server.ioloop.loop(0.02, blocking=False)
        self._server.close_all()

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self._stopping.set()
        self._thread.join()
