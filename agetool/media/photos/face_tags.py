"""What a photo's metadata says of who is in it, and of when it was taken."""

import re
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from xml.etree.ElementTree import Element, ParseError, fromstring

from PIL import ExifTags, Image

PACKET = re.compile(rb"<(\w+:)?(xmpmeta|RDF)[\s>].*</\1?\2\s*>", re.DOTALL)
DATE_FIELDS = ("DateCreated", "DateTimeOriginal")  # of XMP. Others say when the file was made
DATE = re.compile(r"\s*(1[89]\d\d|2\d\d\d)(?:[-:](0[1-9]|1[0-2]))?")


@dataclass(frozen=True)
class FaceTag:
    """A name, and a box as shares of the picture's width and height."""

    name: str
    x: float = 0.5  # of its centre
    y: float = 0.5
    width: float = 1
    height: float = 1


def _local(name: str) -> str:
    return name.rpartition("}")[2]


def _roots(packets: Sequence[bytes]) -> Iterator[Element]:
    for packet in filter(None, map(PACKET.search, packets)):
        with suppress(ParseError, ValueError):
            yield fromstring(packet[0])


def _fields(element: Element) -> dict[str, str]:
    """XMP may give a field as an attribute or as an element. The outermost of each name counts."""
    fields: dict[str, str] = {}
    for each in element.iter():
        for name, value in (*each.attrib.items(), (each.tag, (each.text or "").strip())):
            if value:
                fields.setdefault(_local(name), value)
    return fields


def _items(root: Element, *names: str) -> Iterator[Element]:
    """Yield the entries of the lists with these names."""
    for holder in (each for each in root.iter() if _local(each.tag) in names):
        yield from (item for bag in holder for item in bag if _local(item.tag) == "li")


def face_tags(packets: Sequence[bytes]) -> list[FaceTag]:
    """Return the named regions of the first XMP packet that has any.

    Lightroom, digiKam and Picasa write the Metadata Working Group's, and Windows its own. A lone
    name without a region gets the whole picture.
    """
    for root in _roots(packets):
        tags = []
        for fields in map(_fields, _items(root, "RegionList", "Regions")):
            with suppress(KeyError, ValueError):
                if "Rectangle" in fields:
                    left, top, width, height = map(float, fields["Rectangle"].split(","))
                    box = left + width / 2, top + height / 2, width, height
                    tags.append(FaceTag(fields["PersonDisplayName"], *box))
                elif fields.get("Type", "Face") == "Face":
                    tags.append(FaceTag(fields["Name"], *(float(fields[key]) for key in "xywh")))
        names = [item.text for item in _items(root, "PersonInImage") if item.text]
        if tags or len(names) == 1:
            return tags or [FaceTag(names[0])]
    return []


def year_taken(packets: Sequence[bytes], exif: bytes | None) -> float | None:
    """Return the year with its fraction. XMP comes first, since people correct dates there."""
    dates = [_fields(root).get(name, "") for root in _roots(packets) for name in DATE_FIELDS]
    with suppress(SyntaxError, ValueError, TypeError, OSError, struct.error):
        (tags := Image.Exif()).load(exif or b"")
        dates.append(tags.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal, ""))
    if not (date := next(filter(None, (DATE.match(str(date)) for date in dates)), None)):
        return None
    return int(date[1]) + ((int(date[2]) - 0.5) / 12 if date[2] else 0.5)
