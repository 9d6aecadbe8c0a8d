"""How training files were read, so that test files can be read in the same way.

A recipe holds plain values only, since it is saved with a model. `keywords` are those of `read`,
`origins` has one entry per view, and the `kind` of the first file is "table", "arrays" or
"libsvm".
"""

from typing import Any

from .dataset import Dataset, Keywords, ReadOptions, members

Recipe = dict[str, Any]

REPEATED = ("label", "views", "id", "ignore", "unlabeled", "categorical", "missing", "row_data")


def recipe_of(data: Dataset, options: ReadOptions) -> Recipe:
    """Columns are remembered by their names if they have any, and otherwise as they were given."""
    keywords = {name: getattr(options, name) for name in REPEATED}
    if options.views:
        keywords["views"] = [g if isinstance(g, str) else members(g) for g in options.views]
    if all(data.columns):
        keywords |= {"views": data.columns, "ignore": ()}
        if not isinstance(options.label, str | bool):
            keywords["label"] = next((o["label"] for o in data.origins if o.get("label")), None)
        for origin in data.origins:
            keywords["row_data"] = keywords["row_data"] | origin.get("row_data", {})
    return {"kind": data.origins[0]["kind"], "keywords": keywords, "origins": data.origins}


def following(recipe: Recipe, kind: str, given: Keywords) -> Keywords:
    """The keywords for test files of this kind. Those that were given take precedence."""
    keywords, origins = recipe["keywords"], recipe["origins"]
    if recipe["kind"] not in (kind, None):
        # Another kind of file has other names, so its features are taken by position.
        general = {"missing": keywords.get("missing")}
        if kind != "libsvm":
            general["row_data"] = list(keywords.get("row_data", ()))
        return general | given
    if {"label", "ignore", "views"} & set(given):
        # The columns may then lie elsewhere than in the training file.
        origins = [origin | {"outline": None, "width": None} for origin in origins]
        if not isinstance(keywords.get("label"), str):
            keywords = keywords | {"label": None, "ignore": ()}
    return keywords | {"training": origins} | given
