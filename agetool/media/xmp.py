"""Marking XMP as altered, and removing embedded pictures, which would show the unedited face.

It is edited as text, so that all else in it stays byte for byte, even where it is malformed.
"""

import re

# IPTC's "Edited using Generative AI", which is what other programs look for.
SOURCE_TYPE = "http://cv.iptc.org/newscodes/digitalsourcetype/compositeWithTrainedAlgorithmicMedia"
EMPTY = (
    b'<?xpacket begin="\xef\xbb\xbf" id="W5M0MpCehiHzreSzNTczkc9d"?>'
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/">'
    b'<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"></rdf:RDF>'
    b'</x:xmpmeta><?xpacket end="w"?>'
)
DESCRIPTION = (
    b"<%b:Description %b:about=%b xmlns:Iptc4xmpExt="
    b'"http://iptc.org/std/Iptc4xmpExt/2008-02-29/" Iptc4xmpExt:DigitalSourceType="%b"/>'
)
# As an attribute, as an element with rdf:resource, or as an element with text.
STATED_TYPE = re.compile(
    rb"""(:DigitalSourceType\s*=\s*["']|:DigitalSourceType\s+\w+:resource\s*=\s*["']"""
    rb"""|<\w+:DigitalSourceType(?:\s+xmlns:\w+=["'][^"']*["'])?\s*>)[^"'<]*"""
)
END = re.compile(rb"</(\w+):RDF\s*>")
ABOUT = re.compile(rb""":about\s*=\s*("[^"]*"|'[^']*')""")
THUMBNAILS = re.compile(rb"<(\w+:Thumbnails)[\s>].*?</\1\s*>", re.DOTALL)
# A JPEG or a PNG in base 64, with line breaks as XML and JSON write them.
PICTURE = re.compile(rb"(?:/9j/|\\/9j\\/|iVBORw0KGg)(?:[A-Za-z0-9+/=\s]|&#\w+;|\\[nr/]){100,}+")


def without_pictures(text: bytes) -> bytes:
    """Blank each embedded picture in XMP or any other text, and keep the length."""
    for pattern in (THUMBNAILS, PICTURE):
        text = pattern.sub(lambda found: b" " * len(found[0]), text)
    return text


def marked(xmp: bytes | None) -> bytes:
    """Return XMP with the digital source type and no pictures. None gives a new packet."""
    xmp = without_pictures(xmp) if xmp and xmp.strip(b" \n\0") else EMPTY
    restated, count = STATED_TYPE.subn(rb"\g<1>" + SOURCE_TYPE.encode(), xmp)
    if count or not (end := END.search(xmp)):
        return restated
    about = found[1] if (found := ABOUT.search(xmp)) else b'""'  # all descriptions share one
    description = DESCRIPTION % (end[1], end[1], about, SOURCE_TYPE.encode())
    return xmp[: end.start()] + description + xmp[end.start() :]
