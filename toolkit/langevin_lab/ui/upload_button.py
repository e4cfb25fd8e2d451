"""A button that takes a file, and says why when it cannot."""

from collections.abc import Callable
from typing import Any

from panel import ui

from langevin_lab.errors import InputError
from langevin_lab.ui.uploads import MAX_BYTES, Upload


class UploadButton(ui.FileInput):
    """`receive` may raise an `InputError`, which goes to `complain`."""

    def __init__(
        self, label: str, receive: Callable[[Upload], None], complain: Callable[[InputError], None], **options: Any
    ) -> None:
        # Small chunks keep the page's other messages moving while a large file is on its way.
        limits = {"max_file_size": MAX_BYTES, "chunk_size": 2**21}
        super().__init__(label=label, uploaded_label=label, variant="outlined", size="small", **limits, **options)
        self._receive, self._complain = receive, complain
        self.param.watch(self._received, "value")

    def _received(self, _: object) -> None:
        if self.value is None:
            return
        upload = Upload(self.filename, self.value)
        self.clear()  # so that the page does not keep the bytes
        try:
            self._receive(upload)
        except InputError as error:
            self._complain(error)

    def _handle_msg(self, msg: Any) -> None:
        """The browser refuses a large file itself, and would say so only in a tooltip."""
        super()._handle_msg(msg)
        if msg["status"] == "error":
            limit, cause = f"{MAX_BYTES // 2**20} MiB", str(msg.get("error"))[:200]
            self._complain(InputError(f"the upload failed ({cause}); give a file of at most {limit}"))
