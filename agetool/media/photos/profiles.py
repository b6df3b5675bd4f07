"""ICC profiles for colours that a file states by tags, for formats that have no such tags."""

D65, DCI = (0.3127, 0.3290), (0.314, 0.351)
REC709 = 0.64, 0.33, 0.30, 0.60, 0.15, 0.06
P3 = 0.68, 0.32, 0.265, 0.69, 0.15, 0.06
SMPTE_C = 0.63, 0.34, 0.31, 0.595, 0.155, 0.07
PRIMARIES = {  # by H.273's numbers: the x and y of white, red, green and blue
    4: (0.310, 0.316, 0.67, 0.33, 0.21, 0.71, 0.14, 0.08),
    5: (*D65, 0.64, 0.33, 0.29, 0.60, 0.15, 0.06),
    6: (*D65, *SMPTE_C),
    7: (*D65, *SMPTE_C),
    9: (*D65, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046),
    11: (*DCI, *P3),
    12: (*D65, *P3),
    22: (*D65, 0.63, 0.34, 0.295, 0.605, 0.155, 0.077),
}
GAMMAS = {4: 2.2, 5: 2.8, 8: 1.0, 17: 2.6}  # viewers show the other SDR transfers as sRGB


def profile_of_tags(primaries: int, transfer: int) -> bytes | None:
    """Return the profile for these H.273 code points, or None if they mean sRGB."""
    return profile_of(PRIMARIES.get(primaries), GAMMAS.get(transfer))


def profile_of(chromaticities: tuple[float, ...] | None, gamma: float | None) -> bytes | None:
    """Return an RGB profile. What is not given is as in sRGB; with neither, return None.

    `chromaticities` are the CIE x and y of white, red, green and blue.
    """
    if not chromaticities and not gamma:
        return None
    import imagecodecs

    points = chromaticities or (*D65, *REC709)
    return imagecodecs.cms_profile(
        "rgb",
        whitepoint=points[:2],
        primaries=points[2:],
        transferfunction=None if gamma else "srgb",
        gamma=gamma,
    )
