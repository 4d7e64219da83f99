"""What `doctor` is told by its flags. It finds the rest in the chart's release."""

from dataclasses import dataclass
from pathlib import Path

from extender.model.policy import Policy


@dataclass(frozen=True, kw_only=True)
class Given:
    snapshot: Path | None
    kubeconfig: Path | None
    context: str
    policy: Policy | None
    shared_gpus: bool
    namespace: str
    release: str
    service_account: str | None
    scheduler_config: Path | None
    certs: Path | None
    ops_url: str | None

    @property
    def describes_an_installation(self) -> bool:
        return any((self.service_account, self.scheduler_config, self.certs, self.ops_url))
