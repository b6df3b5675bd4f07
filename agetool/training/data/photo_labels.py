"""Reading a photo's labels from its name, its folders or a spreadsheet."""

import re
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path

from agetool.jobs.spreadsheet import FileTable, normalised_cell
from agetool.networks.specs import OLDEST, RACES

LONGEST_LIFE = 122  # years; the longest on record
OPEN_BAND = 15  # years that "70+" is taken to span
LAST_WOMAN_IN_ALL_AGE_FACES, LAST_IN_ALL_AGE_FACES = 7380, 13321
UTK_RACES = ("european-mena", "african", "asian-latino", "indian", "")
HEADINGS = {  # a spreadsheet's headings, and the column that each means
    **dict.fromkeys(("img", "imagename", "imagepath", "imagefile", "picture", "fullpath"), "file"),
    **dict.fromkeys(("age", "ages", "years", "ageyears", "realage", "apparentage"), "age"),
    **dict.fromkeys(("ageband", "agegroup", "agerange", "band"), "band"),
    **dict.fromkeys(("sex", "gender"), "sex"),
    **dict.fromkeys(("race", "ethnicity", "ethnicgroup"), "race"),
    **dict.fromkeys(("person", "personid", "subject", "subjectid", "identity", "actor"), "person"),
}
SEX_WORDS = {
    **dict.fromkeys(("m", "male", "man", "men", "boy"), "male"),
    **dict.fromkeys(("f", "female", "woman", "women", "girl", "w"), "female"),
}
RACE_WORDS = {
    word: race
    for race, words in zip(
        RACES,
        (
            "african black africanamerican",
            "asianlatino asian eastasian southeastasian latino latina hispanic latinohispanic",
            "europeanmena european white caucasian middleeastern mena arab",
            "indian southasian",
        ),
        strict=True,
    )
    for word in words.split()
}
_NUMBER = r"(\d{1,9}(?:[.,]\d+)?(?:e\+?\d)?)"
# Each way to write an age, and the lowest and highest age that its numbers mean.
AGE_FORMS: dict[str, Callable[..., tuple[float, float]]] = {
    rf"(-?{_NUMBER[1:]}": lambda age: (age, age),
    rf"{_NUMBER} ?(?:-|_|to|,|\.\.) ?{_NUMBER}": lambda low, high: (low, high),
    r"(\d?0)'?s": lambda decade: (decade, decade + 9),
    rf"{_NUMBER} ?(?:\+|plus|and over|or more)": lambda low: (low, low + OPEN_BAND),
    rf"(?:>=?|over|above|more than) ?{_NUMBER}": lambda low: (low, low + OPEN_BAND),
    rf"(?:<=?|under|below|less than) ?{_NUMBER}": lambda high: (max(high - OPEN_BAND, 0), high),
}


@dataclass(frozen=True)
class Label:
    """What is given about the face in a photo. A field that is not given is None or empty."""

    ages: tuple[float, float] | None = None  # the lowest and highest possible
    sex: str = ""
    race: str = ""
    person: str = ""

    def over(self, other: Label) -> Label:
        """Return this label, with its missing fields taken from `other`."""
        return Label(*(getattr(self, f.name) or getattr(other, f.name) for f in fields(self)))

    @property
    def is_possible(self) -> bool:
        return not self.ages or 0 <= self.ages[0] <= self.ages[1] <= LONGEST_LIFE


def ages_in(text: str) -> tuple[float, float] | None:
    """Read an age or a band: 34, 30-39, (25, 32), 60s, 70+, under 5."""
    text = re.sub(
        r"^ages?[ _-]?|[ _]?(?:years?|yrs?|y/?o|y)(?:[ _]old)?$", "", normalised_cell(text)
    )
    if band := re.fullmatch(r"[(\[](\d+), ?(\d+)[)\]]", text):
        text = f"{band[1]}-{band[2]}"
    for form, meaning in AGE_FORMS.items():
        if found := re.fullmatch(form, text, re.ASCII):
            low, high = meaning(*(float(n.replace(",", ".")) for n in found.groups()))
            return (low, max(low, OLDEST)) if low <= LONGEST_LIFE < high <= 150 else (low, high)
    return None


def by_name(path: Path) -> Label:
    """Read the names of UTKFace, FG-NET and All-Age-Faces."""
    name = path.name.lower()
    if found := re.match(r"(-?\d{1,4})_([013]?)_(?:([0-4]?)_\d+|\d{14,})[\W_]", name, re.ASCII):
        sex = {"0": "male", "1": "female"}.get(found[2], "")
        return Label(ages_in(found[1]), sex, UTK_RACES[int(found[3] or 4)])
    if found := re.match(r"(\d{3})a(\d\d)[a-z]?\.", name, re.ASCII):
        return Label(ages_in(found[2]), person=found[1])
    found = re.match(r"(\d{5})a(\d\d)\.", name, re.ASCII)
    if found and int(found[1]) <= LAST_IN_ALL_AGE_FACES:
        sex = "female" if int(found[1]) <= LAST_WOMAN_IN_ALL_AGE_FACES else "male"
        return Label(ages_in(found[2]), sex, "asian-latino")
    return Label()


def by_folders(place: Path, people: bool) -> Label:
    """`place` is a photo's path within the set. The innermost folder that says anything wins."""
    folders, label = list(place.parts[:-1]), Label()
    if people:
        label = Label(person=folders.pop(0) if folders else ".")
    for folder in folders:
        # A folder called 1987 is a year, and 2019-07 a month.
        ages = None if re.search(r"\d{4}", folder) else ages_in(folder)
        label = Label(
            ages, SEX_WORDS.get(normalised_cell(folder), "") if len(folder) > 1 else ""
        ).over(label)
    return label


def _from_cells(cells: dict[str, str]) -> Label:
    ages = None
    if (text := cells.get("age", cells.get("band"))) and not (ages := ages_in(text)):
        raise ValueError(
            f"age cannot be {text!r}. Give years, or a band such as 30-39; a spreadsheet may "
            "have turned a band into a date."
        )
    for column, words in (("sex", "male or female"), ("race", ", ".join(RACES))):
        if re.fullmatch(r"[\d.-]+", cells.get(column, "")):
            raise ValueError(f"{column} is a number, whose meaning differs by set. Write {words}.")
    sex, race = (
        re.sub("[^a-z]", "", normalised_cell(cells.get(key, ""))) for key in ("sex", "race")
    )
    return Label(
        ages,
        SEX_WORDS.get(sex, ""),
        RACE_WORDS.get(race, ""),
        normalised_cell(cells.get("person", "")),
    )


def label_table(path: Path) -> FileTable[Label]:
    return FileTable(path, HEADINGS, _from_cells, "labels")
