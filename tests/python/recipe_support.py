import json

import headrace


def ranks(recipe, world_size, **options):
    return [headrace.Loader(recipe, rank, world_size, **options) for rank in range(world_size)]


def as_toml(recipe, folder, name="recipe.toml"):
    def spell(value):
        if isinstance(value, dict):
            return "{" + ", ".join(f"{key} = {spell(part)}" for key, part in value.items()) + "}"
        if isinstance(value, list):
            return "[" + ", ".join(map(spell, value)) + "]"
        return json.dumps(value)

    (folder / name).write_text("".join(f"{k} = {spell(v)}\n" for k, v in recipe.items()))
    return folder / name
