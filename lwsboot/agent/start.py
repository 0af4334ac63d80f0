"""The steps that `run`, `init` and `sidecar` share: log the start, wait at the gates, and write the files."""

from typing import TYPE_CHECKING

from lwsboot.agent import gates, startup_log
from lwsboot.agent.gates.context import WaitContext
from lwsboot.core.model import placeholders
from lwsboot.core.model.launch import Launch

if TYPE_CHECKING:
    from lwsboot.agent.output_files import OutputDirectory


class Startup:
    """The start of one pod, from its first log line until its files are written."""

    def __init__(self, launch: Launch, execs: bool = False) -> None:
        """With `execs`, this process becomes the workload. Otherwise that is in another container."""
        self._execs = execs
        self.out: OutputDirectory | None = None
        if launch.slots or launch.options.out or not execs:
            from lwsboot.agent import output_files

            self.out = output_files.OutputDirectory(launch)
        self.context = WaitContext(launch, may_readdress=execs)

    def run(self) -> Launch:
        """Waits for the peers, and returns the Launch with its placeholders filled."""
        launch = self.context.launch
        startup_log.announce(launch)
        knew_its_address = not placeholders.has_placeholder(launch.pod_ip)
        if self._execs and knew_its_address:
            startup_log.warn_of_nccls_choice(launch)
        gates.pass_all(self.context)
        launch = self.context.launch
        if self._execs and not knew_its_address:
            startup_log.warn_of_nccls_choice(launch)
        if self.out:
            self.out.write(launch, self.context.addresses)
        return launch
