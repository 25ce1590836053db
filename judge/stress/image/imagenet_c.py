"""The 19 corruptions of ImageNet-C, through imagecorruptions-imaug, and the blank image."""

import threading
from functools import partial

import numpy as np

from judge.stress.kinds import Draw, Kind, Need, Source

# These two take a seed and ignore NumPy's global one; the others use the global one and take no seed.
_TAKE_A_SEED = ("impulse_noise", "glass_blur")
_global_generator = threading.Lock()

_CORRUPTIONS = {
    "noise": {
        "gaussian_noise": "Add Gaussian noise",
        "shot_noise": "Add Poisson noise, as in poor light",
        "impulse_noise": "Set single colour values to an extreme",
        "speckle_noise": "Add noise that grows with brightness",
    },
    "blur": {
        "defocus_blur": "Blur as a lens out of focus does",
        "glass_blur": "Blur as frosted glass does",
        "motion_blur": "Blur along one direction",
        "zoom_blur": "Blur outwards from the centre",
        "gaussian_blur": "Blur with a Gaussian kernel",
    },
    "weather": {
        "snow": "Add falling snow",
        "frost": "Overlay ice crystals",
        "fog": "Overlay fog",
        "brightness": "Brighten",
    },
    "digital": {
        "contrast": "Lower the contrast",
        "elastic_transform": "Displace small regions",
        "pixelate": "Lower the resolution",
        "jpeg_compression": "Compress as a JPEG of low quality",
        "spatter": "Spatter with water (1-3) or mud (4-5)",
        "saturate": "Remove colour (1-2) or add it (3-5)",
    },
}


def _corrupt(name: str, pixels: np.ndarray, draw: Draw) -> np.ndarray:
    from imagecorruptions import corrupt

    seed = draw.random.getrandbits(32)
    # Spatter divides by zero where no drop lands, which would turn the image black.
    with _global_generator, np.errstate(invalid="raise"):
        state = np.random.get_state()
        np.random.seed(seed)
        try:
            return corrupt(pixels, int(draw.level), name, **({"seed": seed} if name in _TAKE_A_SEED else {}))
        finally:
            np.random.set_state(state)


KINDS = (
    *(
        Kind(
            name, "image", group, description, (Source.IMAGENET_C, Source.ADAROBUSTNESS, Source.MMCBENCH),
            partial(_corrupt, name), levels=(1, 2, 3, 4, 5), needs=(Need.IMAGECORRUPTIONS,),
        )
        for group, corruptions in _CORRUPTIONS.items()
        for name, description in corruptions.items()
    ),
    Kind(
        "blank", "image", "blank", "Make every pixel white", (Source.ADAROBUSTNESS,),
        lambda pixels, _: np.full_like(pixels, 255), keeps_meaning=False,
    ),
)  # fmt: skip
