"""The commands that open the apps and the notebooks."""

from typing import Annotated

from cyclopts import Parameter

from langevin_lab.cli.base import app


@app.command
def serve(*, port: Annotated[int, Parameter(help="The port on localhost.")] = 5006) -> int:
    """Serve the apps on localhost."""
    from langevin_lab.ui import server

    server.serve(port)
    return 0
