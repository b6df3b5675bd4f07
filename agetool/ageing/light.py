"""Measuring how a head is lit and filmed, so that its edit matches the shot."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from agetool.ageing.skin import BLACK
from agetool.faces.landmarks import LEFT_EYE, RIGHT_EYE, Placement
from agetool.imaging.geometry import blur, ramp, shift, transform
from agetool.imaging.picture import Picture
from agetool.networks.specs import Framing

# Sharpness and contrast are measured on a strip of this size around the eyes, at this scale.
EYES = Framing(pixels=300, span=1.0)
EYES_SIZE = (220, 72)
REBLUR = 2.0  # the sigma of the known blur that measures sharpness, in pixels of EYES
SHARP_EDGE = 1.15  # the width of an eye's edges in a sharp picture, in pixels of EYES
MOTION_BLUR = 0.22  # times LINE_BLUR: the sigma over a frame's movement, for a 250 degree shutter
BLUR_STEP = 0.002  # face sizes; motion blur is rounded to this, so that a texture can be reused
WARM_GREY = np.array([-0.012, 0.0])  # Cb and Cr over luma; white hair is a little yellow
USUAL_SKIN = np.array([-0.115, 0.145])  # Cb and Cr over luma, under white light
# The relative chroma that luma does not explain, at which a picture is toned, and is in colour.
COLOUR_VARIETY = 0.11, 0.19
# White hair's tint takes these shares of the light's cast on skin, of the skin's own pigment, and
# of the colour of the surroundings.
CAST_SHARE, PIGMENT_SHARE, SURROUNDINGS_SHARE = 0.28, 0.1, 0.18
# White hair's luma is this share of the crop's highlights, held between these times the skin's.
HIGHLIGHT_SHARE, MIN_WHITE_RATIO, MAX_WHITE_RATIO = 0.75, 1.15, 2.8
WHITE_RANGE = 0.02, 0.85  # and then within these
# `Light.contrast` is the first, plus the second as the log ratio of the eye strip's bright and dark
# levels goes over CONTRAST_RAMP.
MIN_CONTRAST, EXTRA_CONTRAST, CONTRAST_RAMP = 0.55, 0.45, (0.2, 0.85)
# Cameras compress highlights, so lines are shallower in log luma on brighter skin. These are lumas,
# and the depth of lines at them.
DEPTH_BY_LUMA = (0.55, 0.75, 0.85), (1, 0.82, 0.72)
LINE_BLUR = 0.9  # lines lose as much as if they had this share of the blur at the eyes


@dataclass(frozen=True)
class Light:
    """The sharpness, contrast, direction of light and colour of one head in the picture."""

    blur_across: float  # a sigma in face sizes, from focus, motion and few pixels alike
    blur_down: float
    contrast: float  # of lines: 1 as usual, and less for haze or bright skin
    side: float  # from -1, lit from the left, to 1
    colour: float  # 0 for monochrome or sepia, to 1
    toning: float  # how far a toned print's chroma follows its luma, 0..1
    white: float  # the luma of white hair here
    tint_blue: float  # and its Cb and Cr over luma
    tint_red: float
    skin_blue: float  # the skin's Cb and Cr over luma + BLACK
    skin_red: float

    @property
    def tint(self) -> np.ndarray:
        return np.array([self.tint_blue, self.tint_red])

    @property
    def skin_tint(self) -> np.ndarray:
        return np.array([self.skin_blue, self.skin_red])

    def gap_to(self, other: Light) -> float:
        """Return the largest difference, with each scaled so that about 0.1 is visible."""
        blurs = self.blur_across + self.blur_down - other.blur_across - other.blur_down
        colours = self.white - other.white, self.colour - other.colour, *(self.tint - other.tint)
        return float(np.abs([10 * blurs, self.contrast - other.contrast, *colours]).max())

    def moving(self, across: float, down: float) -> Light:
        """Return it with at least the blur of a head that moves so many face sizes in a frame.

        Blur is measured only now and then, and would lag behind a sudden movement.
        """
        least = [
            round(abs(speed) * MOTION_BLUR / BLUR_STEP) * BLUR_STEP for speed in (across, down)
        ]
        if least[0] <= self.blur_across and least[1] <= self.blur_down:
            return self
        return replace(
            self,
            blur_across=max(least[0], self.blur_across),
            blur_down=max(least[1], self.blur_down),
        )

    def toward(self, other: Light, share: float) -> Light:
        """Interpolate by `share`, from this light at 0 to `other` at 1."""
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Light(*(mine + share * (theirs - mine) for mine, theirs in pairs))


def _eyes(picture: Picture, mesh: np.ndarray, place: Placement) -> np.ndarray:
    to_frame = place.crop_to_frame(EYES)
    centre = transform(np.linalg.inv(to_frame), mesh[LEFT_EYE + RIGHT_EYE, :2].mean(0))
    return picture.grey(to_frame @ shift(*(centre - np.array(EYES_SIZE) / 2)), EYES_SIZE).astype(
        "f4"
    )


def _blur_along(eyes: np.ndarray, axis: int) -> float:
    """Estimate the blur along an axis, in face sizes, by blurring again.

    A known blur weakens a sharp edge much, and a soft edge little.
    """
    slopes = np.diff(blur(eyes, 0.6), axis=axis)
    sharp, soft = (
        np.mean(np.square(np.square(s))) ** 0.25 + 1e-3 for s in (slopes, blur(slopes, REBLUR))
    )
    width = REBLUR / np.sqrt(max((sharp / soft) ** 2 - 1, 0.1))
    return float(np.sqrt(max(width**2 - SHARP_EDGE**2, 0))) / EYES.pixels


def measure_light(picture: Picture, mesh: np.ndarray, head: np.ndarray, skin: np.ndarray) -> Light:
    """Measure one head. `mesh` is in frame coordinates.

    `head` is the head crop as float32 YCbCr, and `skin` is its grid of skin probability.
    """
    eyes = _eyes(picture, mesh, Placement.of(mesh))
    dark, bright = np.quantile(eyes[::3, ::3], (0.02, 0.8)) / 255 + BLACK
    small = np.dstack([cv2.resize(layer, (64, 64)) for layer in (head, skin)])
    luma, chroma, weights = (
        small[..., 0].ravel(),
        small[..., 1:3].reshape(-1, 2),
        small[..., 3].ravel() + 1e-4,
    )
    skin_luma = np.average(luma, weights=weights)
    columns = np.tile(np.arange(64), 64)
    across = columns - np.average(columns, weights=weights)
    side = np.average(across * luma, weights=weights) / (skin_luma + BLACK) / 1.2
    # In a toned print, chroma is a function of luma alone.
    powers = np.vander(luma, 3)
    residue = chroma - powers @ np.linalg.solve(
        powers.T @ powers + 1e-3 * np.eye(3), powers.T @ chroma
    )
    skin_tint = weights @ chroma / weights.sum() / (skin_luma + BLACK)
    # A quantile, so that cracks and stains do not count as colour.
    variety = 0.9 * np.quantile(np.abs(residue), 0.8) / (skin_luma + BLACK)
    varied = ramp(variety / max(np.hypot(*skin_tint), 0.065), *COLOUR_VARIETY)
    # A muted portrait can have as little variety, but no toning is as pink as skin.
    pink = ramp(skin_tint[1], 0.06, 0.09) * ramp(skin_tint[1] + 0.8 * skin_tint[0], 0.012, 0.035)
    colour = float(max(varied, pink))
    fit = np.cov(luma, chroma @ skin_tint, aweights=weights)
    toning = fit[0, 1] / (fit[0, 0] * (skin_tint @ skin_tint) + 1e-9)
    # The skin's tint along USUAL_SKIN is taken as pigment, and the rest as the light's cast.
    pigment = np.clip(skin_tint @ USUAL_SKIN / (USUAL_SKIN @ USUAL_SKIN), 0, 1.35) * USUAL_SKIN
    tint = (
        colour * (CAST_SHARE * (skin_tint - pigment) + PIGMENT_SHARE * pigment + WARM_GREY)
        + (1 - colour) * skin_tint
    )
    glow = np.square(luma) * (1 - np.minimum(weights, 1))  # the surroundings light the hair too
    tint += colour * SURROUNDINGS_SHARE * np.clip(glow @ chroma / (glow @ luma + 1e-6), -0.2, 0.2)
    tint *= (skin_luma + BLACK) / (skin_luma + 0.01)
    white = max(
        skin_luma * MIN_WHITE_RATIO,
        min(HIGHLIGHT_SHARE * np.quantile(luma, 0.98), MAX_WHITE_RATIO * skin_luma),
    )
    contrast = MIN_CONTRAST + EXTRA_CONTRAST * ramp(np.log(bright / dark), *CONTRAST_RAMP)
    values = (
        contrast * np.interp(skin_luma, *DEPTH_BY_LUMA),
        np.clip(side, -1, 1),
        colour,
        np.clip(toning, 0, 1),
        np.clip(white, *WHITE_RANGE),
        *tint,
        *skin_tint,
    )
    return Light(_blur_along(eyes, 1), _blur_along(eyes, 0), *map(float, values))
