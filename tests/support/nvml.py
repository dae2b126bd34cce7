"""A stand-in for NVML's shared library. Only names that the real `pynvml` has can be replaced."""

from types import SimpleNamespace
from unittest import mock

import pynvml


def failing(code):
    def call(*args):
        raise pynvml.NVMLError(code)

    return call


def nvml_stand_in(driver="580.65.06", capability=(8, 6), used=lambda: 10**8, **changes):
    def memory(handle, version=None):
        return SimpleNamespace(total=4 << 30, used=used(), free=(4 << 30) - used())

    answers = {
        "nvmlInit": lambda: None,
        "nvmlShutdown": lambda: None,
        "nvmlSystemGetDriverVersion": lambda: driver,
        "nvmlDeviceGetCount": lambda: 1,
        "nvmlDeviceGetHandleByIndex": lambda index: "handle",
        "nvmlDeviceGetHandleByPciBusId": {"0000:00:00.0": "handle"}.__getitem__,
        "nvmlDeviceGetName": lambda handle: "Simulated GPU",
        "nvmlDeviceGetCudaComputeCapability": lambda handle: capability,
        "nvmlDeviceGetMemoryInfo": memory,
        "nvmlDeviceGetTotalEnergyConsumption": failing(pynvml.NVML_ERROR_NOT_SUPPORTED),
    }
    return mock.patch.multiple(pynvml, **answers | changes)
