"""A fitted model's device, and where the model lives. This needs no scikit-learn."""

from typing import Any, cast

from gpuforest.runtime.device import Device, resolve_device, to_host


class ModelHolder:
    """`model_` stays on the device that last used it, and is pickled from the host."""

    device: str
    n_jobs: int | None
    memory_limit: int | str | None
    _placed_for: tuple[str, int | None] | None = None  # a device's name and memory limit

    def _check_fitted(self) -> None:
        """One that cannot fit has its model from the start."""

    def resolved_device(self) -> Device:
        return resolve_device(self.device, self.n_jobs, self.memory_limit)

    def _keep(self, model: Any, device: Device) -> None:
        self.model_ = model
        self.device_, self._placed_for = device.name, (device.name, device.memory_limit)

    def _placed(self, model: Any, device: Device) -> Any:
        return device.put(model)

    def _model_on(self, device: Device) -> Any:
        self._check_fitted()
        if self._placed_for != (place := (device.name, device.memory_limit)):
            self.model_, self._placed_for = self._placed(self.model_, device), place
        return self.model_

    def __getstate__(self) -> dict[str, Any]:
        state = dict(cast(dict[str, Any], super().__getstate__()))
        if "model_" in state:
            state.update(model_=to_host(self.model_), _placed_for=None)
        return state
