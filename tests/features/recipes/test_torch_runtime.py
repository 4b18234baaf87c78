import pytest

from features.recipes.torch_runtime import gpu_usable

torch = pytest.importorskip("torch")


def test_a_card_that_was_not_given_is_not_even_looked_for(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: pytest.fail("asked for a card"))
    assert not gpu_usable.__wrapped__()


def test_a_card_that_torch_has_no_kernels_for_is_not_used(monkeypatch):
    def no_kernel(*shape, device):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", no_kernel)
    assert not gpu_usable.__wrapped__()
