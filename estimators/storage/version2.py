"""Turn a manifest of format version 2 into one of version 3.

Version 2 held all planes in one list. Each entry of "contests" held the rules of a group of them.
Its certificates did not name their route, and every model was a classifier without scaling.
"""

from .schema import Json


def from_version_2(manifest: Json) -> Json:
    planes = [_with_route(plane) | {"kernel_weights": None} for plane in manifest["planes"]]
    rules = manifest["contests"]
    ends = [each["first_plane"] for each in rules[1:]] + [len(planes)]
    groups = [
        {
            "planes": planes[each["first_plane"] : end],
            "decision": each["decision"],
            "votes": each["votes"],
            "tolerance": each["zero"],
        }
        for each, end in zip(rules, ends)
    ]
    added = {"task": "classification", "plane_groups": groups, "scalings": []}
    return _with_route(manifest) | added


def _with_route(holder: Json) -> Json:
    """A record whose certificate has an empty route."""

    def completed(certificate: Json) -> Json:
        return certificate | {"route": "", "parts": list(map(completed, certificate["parts"]))}

    return holder | {"certificate": completed(holder["certificate"])}
