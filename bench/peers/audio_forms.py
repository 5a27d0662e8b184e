"""The audio and alignment ops as PyTorch's users would write them, in the manner of forms.py."""

import functools
from typing import Any

import torch
from forms import FORMS, form
from torch.nn import functional


@functools.lru_cache(maxsize=1)
def as_complex(re: Any, im: Any) -> Any:
    """Made by the call that warms up, so that PyTorch is timed on its own layout."""
    return torch.complex(re, im)


def spectra_of(x: Any, window: Any, n: int, hop: int) -> Any:
    return torch.stft(x, n, hop, window=window, pad_mode="constant", return_complex=True)


def signal_of(spectra: Any, window: Any, n: int, hop: int, length: int) -> Any:
    return torch.istft(spectra.transpose(1, 2), n, hop, window=window, length=length)


def fold(frames: Any, hop: int, length: int) -> Any:
    batch, count, n = frames.shape
    size = [batch, (count - 1) * hop + n]
    return torch.ops.aten.unfold_backward(frames, size, 1, n, hop)[:, n // 2 : n // 2 + length]


@form
def frame(x: Any, window: Any, n: int, hop: int) -> Any:
    return functional.pad(x, (n // 2, n // 2)).unfold(1, n, hop) * window


@form
def hermitian(x_re: Any, x_im: Any) -> Any:
    half = as_complex(x_re, x_im)
    return torch.cat([half, half[:, 1:-1].flip(1).conj()], 1)


@form
def stft_backward(dre: Any, dim: Any, window: Any, n: int, hop: int, length: int) -> Any:
    frames = torch.fft.ifft(as_complex(dre, dim), n, norm="forward").real
    return fold(frames * window, hop, length)


@form
def magnitude_backward(re: Any, im: Any, y: Any, dy: Any, eps: float) -> Any:
    slope = dy / ((re * re + im * im + eps).sqrt() if y is None else y)
    return slope * re, slope * im


@form
def source_filter(
    harmonic_gain: Any,
    noise_gain: Any,
    phase_re: Any,
    phase_im: Any,
    harmonic_re: Any,
    harmonic_im: Any,
    noise_re: Any,
    noise_im: Any,
    limit: float,
    eps: float,
) -> Any:
    length = (phase_re * phase_re + phase_im * phase_im + eps).sqrt()
    harmonic = harmonic_gain.clamp(max=limit).exp() / length
    noise = noise_gain.clamp(max=limit).exp()
    re = harmonic * (harmonic_re * phase_re - harmonic_im * phase_im) + noise * noise_re
    im = harmonic * (harmonic_re * phase_im + harmonic_im * phase_re) + noise * noise_im
    return torch.cat([re, im], 1)


@form
def alignment_scores(dots: Any, means: Any, mel: Any) -> Any:
    return dots - means.square().sum(2)[:, :, None] / 2 - mel.square().sum(2)[:, None] / 2


FORMS |= {
    "fft": lambda x_re, x_im: torch.fft.fft(as_complex(x_re, x_im)),
    "stft": spectra_of,
    "istft": lambda re, im, window, n, hop, length: signal_of(
        as_complex(re, im), window, n, hop, length
    ),
    "half_spectrum": lambda x_re, x_im, bins, scale: as_complex(x_re, x_im)[:, :bins] * scale,
    "overlap_add": lambda x, window, gain, hop, length: fold(x * window, hop, length) * gain,
    "magnitude": lambda re, im: as_complex(re, im).abs(),
}
