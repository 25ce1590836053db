"""MMCBench's ten further corruptions. It publishes no parameters, so the five severities are our own."""

from collections.abc import Callable

import numpy as np
from PIL import Image

from judge.stress.kinds import Draw, Kind, Source

_JIGSAW_SIDE = 6
_DROPOUT_SIDE = 16
_MESH_SIDE = 5


def _generator(draw: Draw) -> np.random.Generator:
    return np.random.default_rng(draw.random.getrandbits(64))


def _sign(draw: Draw) -> int:
    return draw.random.choice((-1, 1))


def _gamma(pixels: np.ndarray, draw: Draw) -> np.ndarray:
    return np.round(255 * (pixels / 255) ** (draw.level ** _sign(draw))).astype(np.uint8)


def _cutout(pixels: np.ndarray, draw: Draw) -> np.ndarray:
    covered = pixels.copy()
    height, width = (max(side // 5, 1) for side in pixels.shape[:2])
    for _ in range(int(draw.level)):
        top, left = (
            draw.random.randint(0, len(pixels) - height),
            draw.random.randint(0, pixels.shape[1] - width),
        )
        covered[top : top + height, left : left + width] = 128
    return covered


def _salt_and_pepper(pixels: np.ndarray, draw: Draw) -> np.ndarray:
    chance, colour = _generator(draw).random((2, *pixels.shape[:2], 1))
    return np.where(chance < draw.level, 255 * (colour < 0.5), pixels).astype(np.uint8)


def _coarse_dropout(pixels: np.ndarray, draw: Draw) -> np.ndarray:
    kept = _generator(draw).random((_DROPOUT_SIDE, _DROPOUT_SIDE)) >= draw.level
    rows, columns = (np.arange(side) * _DROPOUT_SIDE // side for side in pixels.shape[:2])
    return pixels * kept[np.ix_(rows, columns)][..., None]


def _affine(pixels: np.ndarray, matrix: list[list[float]]) -> np.ndarray:
    """`matrix` takes each place in the result to its source, both measured from the centre."""
    image = Image.fromarray(pixels)
    centre = np.array(image.size) / 2
    coefficients = np.column_stack([matrix, centre - np.array(matrix) @ centre]).ravel().tolist()
    return np.asarray(
        image.transform(image.size, Image.Transform.AFFINE, coefficients, Image.Resampling.BILINEAR)
    )


def _scale(pixels: np.ndarray, draw: Draw) -> np.ndarray:
    return _affine(pixels, [[1 / draw.level, 0], [0, 1 / draw.level]])


def _rotate(pixels: np.ndarray, draw: Draw) -> np.ndarray:
    angle = np.radians(draw.level * _sign(draw))
    return _affine(pixels, [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def _shear(pixels: np.ndarray, draw: Draw) -> np.ndarray:
    return _affine(pixels, [[1, np.tan(np.radians(draw.level * _sign(draw)))], [0, 1]])


def _piecewise_affine(pixels: np.ndarray, draw: Draw) -> np.ndarray:
    from scipy.interpolate import LinearNDInterpolator
    from skimage.transform import warp

    shape = np.array(pixels.shape[:2])
    axes = [np.linspace(-1, side, _MESH_SIDE) for side in shape]
    knots = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 2)
    moved = knots + _generator(draw).normal(size=knots.shape) * draw.level * shape
    sources = np.moveaxis(LinearNDInterpolator(knots, moved)(*np.indices(pixels.shape[:2])), -1, 0)
    channels = [warp(pixels[..., channel], sources, order=1, preserve_range=True) for channel in range(3)]
    return np.stack(channels, axis=-1).round().astype(np.uint8)


def _jigsaw(pixels: np.ndarray, draw: Draw) -> np.ndarray:
    height, width = (side // _JIGSAW_SIDE for side in pixels.shape[:2])
    moved = pixels.copy()
    for _ in range(int(draw.level)):
        row, column = draw.random.randrange(_JIGSAW_SIDE), draw.random.randrange(_JIGSAW_SIDE - 1)
        cells = [(row, column), (row, column + 1)] if _sign(draw) > 0 else [(column, row), (column + 1, row)]
        first, second = (moved[r * height : (r + 1) * height, c * width : (c + 1) * width] for r, c in cells)
        first[:], second[:] = second.copy(), first.copy()
    return moved


def _canny(pixels: np.ndarray, draw: Draw) -> np.ndarray:
    from skimage.feature import canny

    edges = canny(pixels.mean(axis=2) / 255)[..., None] * 255
    return np.round((1 - draw.level) * pixels + draw.level * edges).astype(np.uint8)


def _kind(
    name: str, group: str, description: str, apply: Callable[[np.ndarray, Draw], np.ndarray], *levels: float
) -> Kind:
    return Kind(name, "image", group, description, (Source.MMCBENCH,), apply, levels=levels)


KINDS = (
    _kind(
        "gamma_contrast", "digital", "Raise the values to a power or its inverse", _gamma, 1.5, 2, 2.5, 3, 4
    ),
    _kind("cutout", "occlusion", "Cover with grey boxes, each a fifth of a side", _cutout, 1, 2, 4, 6, 9),
    _kind(
        "salt_and_pepper",
        "noise",
        "Make a share of the pixels black or white",
        _salt_and_pepper,
        0.02,
        0.05,
        0.1,
        0.15,
        0.25,
    ),
    _kind(
        "coarse_dropout",
        "occlusion",
        "Black out a share of 16 × 16 cells",
        _coarse_dropout,
        0.05,
        0.1,
        0.2,
        0.3,
        0.4,
    ),
    _kind("scale", "geometry", "Shrink by a factor, on black", _scale, 0.9, 0.75, 0.6, 0.45, 0.3),
    _kind("rotate", "geometry", "Rotate by some degrees, either way", _rotate, 10, 20, 30, 45, 60),
    _kind("shear", "geometry", "Shear by some degrees, either way", _shear, 8, 16, 24, 32, 40),
    _kind(
        "piecewise_affine",
        "geometry",
        "Move the knots of a mesh by a share of the side",
        _piecewise_affine,
        0.01,
        0.02,
        0.03,
        0.045,
        0.06,
    ),
    _kind("jigsaw", "geometry", "Swap some neighbours among 6 × 6 tiles", _jigsaw, 2, 5, 10, 18, 30),
    _kind("canny", "digital", "Blend in Canny's edges, white on black", _canny, 0.2, 0.4, 0.6, 0.8, 1),
)
