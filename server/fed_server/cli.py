"""The `fed-server` command."""

from fed_common.command import new_app, run
from fed_server.commands import sites, status, studies, unattended
from fed_server.commands.plan import plan
from fed_server.commands.start import start

app = new_app()
app.callback(invoke_without_command=True)(start)
for command in (
    sites.invite,
    status.status,
    plan,
    studies.submit,
    studies.cancel,
    sites.revoke,
    studies.export,
    studies.report,
    status.audit,
    unattended.deliver,
    unattended.collect,
    unattended.health,
):
    app.command()(command)


def main() -> None:
    run(app, "FEDWARD_SERVER")
