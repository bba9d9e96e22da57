"""The `fed-client` command."""

from fed_client.commands import consent, status
from fed_client.commands.check import check
from fed_client.commands.explain import explain
from fed_client.commands.export import export
from fed_client.commands.health import health
from fed_client.commands.predict import predict
from fed_client.commands.start import start
from fed_common.command import new_app, run

app = new_app()
app.callback(invoke_without_command=True)(start)
for command in (
    check,
    status.status,
    health,
    consent.approve,
    consent.decline,
    consent.pause,
    consent.resume,
    consent.withdraw,
    consent.trust,
    status.audit,
    status.report,
    predict,
    explain,
    export,
):
    app.command()(command)


def main() -> None:
    run(app, "FEDWARD_CLIENT")
