"""Changes to an input. Changed bytes rarely get past a JSON parser, so trees are changed too."""

import copy
import json

ODD_VALUES = [None, True, 0, -1, 1.5, 2**31, 2**64, 1e300, "", "a", "/", "é", [], {}, [None], [[]]]
ODD_VALUES += [{"a": None}, [{}], {"$patch": "delete"}, {"$patch": "replace"}, "/spec", "/-1"]
ODD_KEYS = ["", ".", "name", "$patch", "$retainKeys", "$setElementOrder/", "k:{}", "v:1", "k:["]
ODD_KEYS += ["managedFields", "annotations", "$deleteFromPrimitiveList/finalizers", "from", "op"]


def mutated_tree(data, random):
    """None unless `data` is a JSON object or array with something in it."""
    try:
        tree = json.loads(data)
        places = list(_places(tree))
    except (ValueError, RecursionError):
        return None
    if not places:
        return None
    (holder, key), (other, other_key) = random.choice(places), random.choice(places)
    value = copy.deepcopy(other[other_key] if random.random() < 0.3 else random.choice(ODD_VALUES))
    match random.randrange(4):
        case 0:
            del holder[key]
        case 1 if type(holder) is dict:
            holder[random.choice([*ODD_KEYS, str(other_key), f"$setElementOrder/{key}"])] = value
        case 1:
            holder.append(copy.deepcopy(holder[key]))
        case _:
            holder[key] = value
    return json.dumps(tree).encode()


def mutated_bytes(data, random):
    start = random.randint(0, len(data))
    end = start + random.choice([0, 1, 1, 5])
    return data[:start] + random.randbytes(random.randint(0, 1)) + data[end:]


def _places(tree):
    if type(tree) in (dict, list):
        for key in tree if type(tree) is dict else range(len(tree)):
            yield tree, key
            yield from _places(tree[key])
