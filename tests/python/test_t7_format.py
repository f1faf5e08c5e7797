"""load_t7 on every encoding, and on files that are damaged or hostile."""

import functools
import gzip
import os
import random
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch

from lamina.torch import T7Object, load_t7, read_t7
from lamina.torch._t7 import builder, objects
from lamina.torch._t7.encodings import FormatError
from t7_writer import Collection, Function, Instance, Storage, View, dumps, graph, sequential, sizes
from test_t7_layers import one_of_each

GOLDEN = Path(__file__).parents[1] / "golden" / "t7"
WEIGHT = np.float32([[0.1, -2.5e-7, 3], [4, np.inf, -6e20]])


def linear(weight=WEIGHT, **fields):
    return Instance("nn.Linear", weight=weight, **fields)


def cluttered():
    """A layer among every kind of thing that a reader has to step over."""
    stale = [np.arange(7, 14).astype(dtype) for dtype in ("u1", "i1", "i2", "i4", "i8", "f2", "f8")]
    shared = Storage(WEIGHT.T.ravel())
    functions = [Function(tag, b"\x1bLJ\n\r\n\0\xff", [{"value": shared}]) for tag in (6, 7, 8)]
    layer = linear(View(shared, (2, 3), (1, 2)), output=View(None, (), ()), stale=stale)
    model = sequential(layer, hooks=functions * 2, notes={True: "", 2: "two\nlines"})
    layer.fields["parent"] = model
    model.fields["other"] = {Instance("my.Thing"): np.float32([np.nan] * 5000)}
    return model


@pytest.fixture
def load(tmp_path):
    def load(content, reader=load_t7, **encoding):
        path = tmp_path / "model.t7"
        path.write_bytes(content if isinstance(content, bytes) else dumps(content, **encoding))
        return reader(path)

    return load


@pytest.mark.parametrize("family", ["", "Cuda", "Cl"])
@pytest.mark.parametrize(
    "encoding",
    [{}, dict(text=True), dict(long="i4"), dict(order=">"), dict(versions=False)],
    ids=str,
)
def test_every_encoding_gives_the_same_weights(load, family, encoding):
    assert torch.equal(load(cluttered(), family=family, **encoding)[0].weight, torch.tensor(WEIGHT))


@pytest.mark.parametrize("text", [False, True])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_the_stored_precision_is_kept(load, dtype, text):
    weight = np.random.default_rng(0).normal(size=(70, 60)).astype(dtype)
    loaded = load(linear(weight), text=text, family="Cuda").weight.detach().numpy()
    assert loaded.dtype == dtype and np.array_equal(loaded, weight)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: b"\n" + text + b"\n\n",
    ],
)
def test_text_that_went_through_an_editor(load, resave):
    assert torch.equal(load(resave(dumps(cluttered(), text=True)))[0].weight, torch.tensor(WEIGHT))


def test_views_of_one_storage(load):
    flat = Storage(np.arange(10, dtype="f4"))
    tied = [linear(View(flat, (2, 2), (2, 1), 3)) for _ in range(2)]
    model = load(sequential(*tied, linear(View(flat, (2, 2), (0, -3), 9))))
    assert model[0].weight is model[1].weight
    assert model[0].weight.tolist() == [[3, 4], [5, 6]]
    assert model[2].weight.tolist() == [[9, 6], [9, 6]]


def test_loading_draws_no_random_numbers():
    before = torch.get_rng_state()
    load_t7(GOLDEN / "local.t7")
    assert torch.equal(torch.get_rng_state(), before)


# ---- Checkpoints, and classes of the user's own


def test_the_only_network_of_a_checkpoint_is_found(load):
    model = linear()
    criterion = Instance("nn.MSECriterion", output=0)
    checkpoint = {"epoch": 3, "loss": criterion, "best": {"model": model}, "last": model}
    checkpoint["itself"] = checkpoint
    assert torch.equal(load(checkpoint).weight, torch.tensor(WEIGHT))


def test_a_key_chooses_among_networks(load):
    trainer = Instance("my.Trainer", model=Instance("nn.Abs"))
    checkpoint = {"G": Instance("nn.Tanh"), "D": [linear()], "trainer": trainer}
    with pytest.raises(ValueError, match=r"choose one with key: 'G', \('D', 1\)$"):
        load(checkpoint)
    for key, kind in [("G", "Tanh"), (("D", 1), "Linear"), (["trainer", "model"], "Abs")]:
        assert type(load(checkpoint, functools.partial(load_t7, key=key))).__name__ == kind
    with pytest.raises(ValueError, match=r"key: a table has no 'g', only .*'G'"):
        load(checkpoint, functools.partial(load_t7, key="g"))


def test_a_builder_gets_numbers_parameters_and_modules(load):
    shared = View(Storage(WEIGHT.ravel()), (2, 3), (3, 1))
    mine = Instance("my.Gate", size=2, gain=shared, modules=[linear(shared)], tags={"a": "é"})
    seen = {}

    def gate(fields):
        assert "absent" not in fields and fields.get("absent") is None
        seen.update(fields)
        return fields["modules"][0]

    builders = {"my.Gate": gate, "nn.Tanh": lambda fields: torch.nn.Sigmoid()}
    model = load(
        sequential(mine, Instance("nn.Tanh")), functools.partial(load_t7, builders=builders)
    )
    assert seen["size"] == 2 and type(seen["size"]) is int and seen["tags"] == {"a": "é"}
    assert seen["gain"] is model[0].weight and type(model[1]) is torch.nn.Sigmoid


@pytest.mark.parametrize(
    "options",
    [dict(key=1.5), dict(builders=[]), dict(builders={"a": 1}), dict(builders={"nn.Linear": len})],
)
def test_bad_options_are_named(load, options):
    with pytest.raises(TypeError, match=f"^{next(iter(options))}: "):
        load(linear(), functools.partial(load_t7, **options))


# ---- Plain data


def data_set():
    storage = Storage(np.arange(6, dtype="i2"))
    views = [
        View(storage, (2, 3), (3, 1)),
        View(storage, (2,), (2,), 1),
        View(storage, (2,), (-2,), 5),
    ]
    data = {
        "views": views,
        "scalars": [1, 2.5, "naïve", b"\xff", False],
        "hash": Collection("tds.Hash", {"a": Collection("tds.Vec", [7, np.uint8([1, 2])]), 3: "x"}),
        "object": Instance("my.Thing", "V 4", empty={}, hook=Function(8, b"\x1bLJ", [])),
        "keys": {1: "one", Instance("my.Key"): "object", False: "no"},
    }
    data["itself"] = data
    return data


@pytest.mark.parametrize(
    "encoding", [{}, dict(text=True), dict(long="i4"), dict(order=">")], ids=str
)
def test_any_file_is_plain_data(load, encoding):
    data = load(data_set(), read_t7, **encoding)
    assert data["itself"] is data
    whole, odd, backwards = data["views"]
    whole[1, 0] = 30
    assert whole.dtype == torch.int16 and (odd.tolist(), backwards.tolist()) == ([1, 30], [5, 3])
    assert data["scalars"] == [1, 2.5, "naïve", "\udcff", False]
    assert data["hash"][3] == "x" and data["hash"]["a"][1].tolist() == [1, 2]
    thing = data["object"]
    assert isinstance(thing, T7Object) and (thing.class_name, thing.version) == ("my.Thing", 4)
    assert thing.fields["empty"] == {} and thing.fields["hook"].class_name == "function"
    assert sorted(data["keys"].values()) == ["no", "object", "one"] and data["keys"][False] == "no"


def test_keys_that_python_would_confuse_stay_apart(load):
    keys = load(Collection("tds.Hash", [(1, "one"), (True, "true"), ([5], "table")]), read_t7)
    assert keys.pop(1) == "one"
    assert {value: key.fields["value"] for key, value in keys.items()} == dict(true=True, table=[5])


def test_plain_data_has_limits_too(load):
    with pytest.raises(ValueError, match="more than 5 objects"):
        load([1, 2, 3], functools.partial(read_t7, max_objects=5))
    assert load(View(ONE, (2**20, 2**20), (0, 0)), read_t7).stride() == (0, 0)
    with pytest.raises(ValueError, match="over 16 times"):
        load(View(WIDE, (2**20, 2**20, 2), (0, 0, -1), 1), read_t7)
    nested = load(b"".join(b"3\n%d\n1\n1\n1\n" % i for i in range(1, 9001)) + b"1\n5\n", read_t7)
    assert functools.reduce(lambda table, _: table[0], range(9000), nested) == 5


# ---- Bad files


def cycle():
    inner = sequential()
    outer = sequential(inner)
    inner.fields["modules"].append(outer)
    return outer


def doubling(levels):
    model = sequential()
    for _ in range(levels):
        model = sequential(model, model)
    return model


def deep_by_reference(levels):
    """Each container is stored beside the one that holds it, so the file itself is shallow."""
    chain = [sequential()]
    for _ in range(levels):
        chain.append(sequential(chain[-1]))
    return sequential(chain[-1], stored_first=chain[::-1])


def overwritten_and_read_again(count):
    """Each of the outputs would need all the later layers applied to it."""
    return Instance("nn.ConcatTable", modules=[Instance("nn.ReLU", inplace=True)] * count)


def graph_within_itself():
    model = graph([(Instance("nn.Tanh"), [0])])
    model.fields["forwardnodes"][1].fields["data"]["module"] = model
    return model


ONE = Storage(np.float32([1]))
WIDE = Storage(np.zeros(4096, "f4"))
TEXT = dumps(linear(), text=True)
REFUSALS = {
    r"unknown layers: my.A \(at model\[1\]\[0\]\), my.B .*, my.C .*builders": sequential(
        linear(), Instance("my.B", modules=[Instance("my.A")]), Instance("my.C"), Instance("my.A")
    ),
    r"forwardnodes\[1\]: the graph has a cycle": graph([(linear(), [0, 2]), (linear(), [1])]),
    r"forwardnodes\[1\]: a container contains itself": graph_within_itself(),
    r"innode: expected a table": Instance("nn.gModule", forwardnodes=[]),
    "there are more than 10000 layers": overwritten_and_read_again(200),
    "tables that the layers pass on are too deep": sequential(
        Instance("nn.ReLU", inplace=True), *[Instance("nngraph.JustTable")] * 3000
    ),
    "connTable: names a plane beyond": Instance(
        "nn.SpatialConvolutionMap",
        nInputPlane=1,
        nOutputPlane=1,
        kH=1,
        kW=1,
        connTable=np.float32([[1, 2]]),
    ),
    "left for 1099511627776 table entries": Collection("tds.Vec", [], 2**40),
    "unknown class my.Packed": sequential(Instance("my.Packed", before=[1.5])),
    r"unknown layers: \\x1b\[2J": Instance("\x1b[2J"),
    "holds a table, not a network; read_t7": {"weight": WEIGHT},
    "holds a function": Function(8, b"\x1bLJ", []),
    r"model\[0\]: expected a layer, found nil": sequential(None),
    "modules: expected a list": Instance("nn.Sequential", modules={2: linear()}),
    "left for 1152921504606846976 elements": linear(View(Storage(ONE.values, 2**60), (1,), (1,))),
    "count of elements is negative": Storage(ONE.values, -1),
    "left for 2147483647 characters": b"\2\0\0\0\xff\xff\xff\x7f",
    "left for 2147483647 table entries": b"\3\0\0\0\1\0\0\0\xff\xff\xff\x7f",
    "line 9: .* left for 1099511627776 elements": dumps(
        Storage(ONE.values, 2**40), text=True
    ).replace(b"4\n", b"4\n\n\n", 1),
    "elements 0 to 1 of 1": linear(View(ONE, (1, 2), (1, 1))),
    "elements -1 to -1 of 1": linear(View(ONE, (1, 1), (1, 1), -1)),
    "elements -3 to 0 of 1": linear(View(ONE, (4, 1), (-1, 1))),
    "elements 0 to 18446744073709551616 of 1": linear(View(ONE, (5, 1), (2**62, 1))),
    "elements 0 to 0 of 0": linear(View(None, (1, 1), (1, 1))),
    "a size below 1": linear(View(ONE, (-1, 1), (1, 1))),
    "33 dimensions": View(ONE, (1,) * 33, (1,) * 33),
    "weights would take over 16 times": linear(View(ONE, (2**20, 2**20), (0, 0))),
    r"model\[\d\d\].* over 16 times": sequential(
        *[linear(View(WIDE, (1, 4000), (1, 1), offset)) for offset in range(90)]
    ),
    "contains itself": cycle(),
    "more than 10000 layers": doubling(60),
    "containers nest more than 64": deep_by_reference(300),
    "objects nest more than 10000": b"".join(b"3\n%d\n1\n" % index for index in range(1, 20000)),
    "more than 1000000 objects": b"3\n1\n600000\n" + b"0\n" * 1200000,
    "9 is not the tag": b"6\n0\n9\n",
    "more data after": dumps(linear()) + b"\0",
    "expected a number, found '0,100000001'": TEXT.replace(b"0.1", b"0,1"),
    "lost its line end": TEXT[:-4],
    "does not have its stated length": TEXT.replace(b"weight", b" weight"),
    "out of range for int16": dumps(Storage(np.int16([77])), text=True).replace(b"77", b"77777"),
    "2305843009213693951 is out of range for an int": b"3\n%d\n0\n" % (2**61 - 1),
    "the file is empty": b"",
    "gzip": gzip.compress(TEXT),
    "UTF-16": TEXT.decode().encode("utf-16"),
    "torch.load reads": b"PK\3\4",
    "starts with b'<html>'": b"<html>",
    "nn.Linear: weight: expected a tensor, found nil": Instance("nn.Linear"),
    "weight: expected a floating-point tensor": linear(np.int32([[1]])),
    r"bias: expected the shape \(2,\)": linear(bias=np.float32([1, 2, 3])),
    "bias: expected torch.float32": linear(bias=np.float64([1, 2])),
    "kH: expected an integer from 1": Instance("nn.SpatialMaxPooling", kH=2.5),
    "at most one -1": Instance("nn.View", size=sizes(-1, -1)),
    "nn.Dropout: dropout probability": Instance("nn.Dropout", p=2),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_bad_file_is_refused_with_its_cause(load, message):
    with pytest.raises(ValueError, match=f"^path: .*model.t7: .*{message}"):
        load(REFUSALS[message])


def test_only_regular_files_are_opened(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path, tmp_path / "pipe"):
        with pytest.raises(ValueError, match="not a regular file"):
            load_t7(path)
    with pytest.raises(FileNotFoundError):
        load_t7(tmp_path / "absent.t7")
    with pytest.raises(TypeError, match=r"^path"):
        load_t7(0)


@pytest.mark.parametrize("encoding", [{}, dict(text=True), dict(long="i4")], ids=str)
def test_a_file_cut_anywhere_is_refused(load, encoding):
    data = dumps(linear(name="last"), **encoding)
    for length in range(4, len(data)):
        with pytest.raises(ValueError, match="cut short" if "long" not in encoding else "^path"):
            load(data[:length])


def test_stale_buffers_are_never_copied(load):
    data = dumps(linear(finput=np.zeros(1 << 22, "f4")))
    tracemalloc.start()
    load(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(data) / 16


EXTREMES = [0, 1, -1, 2, 3, 4, 7, 8, 2**31 - 1, -(2**31), 2**32, 2**62, -(2**63)]


def mutated(data, choose):
    data = bytearray(data)
    for _ in range(choose.choice([1, 1, 2, 4])):
        at, extreme = choose.randrange(len(data)), choose.choice(EXTREMES)
        number = choose.choice([float(extreme), np.nan, np.inf, 0.5, 1e300])
        patch = choose.choice(
            [
                choose.randbytes(1),
                extreme.to_bytes(8, "little", signed=True)[: choose.choice([1, 4, 8])],
                np.float64(number).tobytes(),
                data[(source := choose.randrange(len(data))) : source + choose.randrange(40)],
            ]
        )
        length = choose.choice([len(patch), len(patch), 0, 7])
        if data[0] >= ord("0") and choose.random() < 0.7:
            at = data.rfind(b"\n", 0, at) + 1
            patch, length = (
                f"{choose.choice([extreme, number])}".encode(),
                data.find(b"\n", at) - at,
            )
        data[at : at + length] = patch
    return bytes(data)


FUZZED = int(os.environ.get("LAMINA_FUZZ_FILES", 1500))  # `make check-release` asks for more.


def loads_or_is_refused(load, *arguments):
    try:
        load(*arguments)
    except ValueError as error:
        assert str(error).startswith("path: ") and len(str(error)) < 2000
        return False
    return True


def test_fuzzed_files_load_or_are_refused(load):
    small = cluttered()
    del small.fields["other"]
    seeds = [dumps(model, text=text) for model in (small, *one_of_each()) for text in (False, True)]
    seeds += [(GOLDEN / f"{name}.t7").read_bytes() for name in ("classifier", "local")]
    seeds += [dumps(data_set(), text=text) for text in (False, True)] * 8
    choose = random.Random(int(os.environ.get("LAMINA_FUZZ_SEED", 0)))
    loaded = 0
    for _ in range(FUZZED):
        reader = choose.choice([load_t7, load_t7, read_t7])
        loaded += loads_or_is_refused(load, mutated(choose.choice(seeds), choose), reader)
    assert 0 < loaded < FUZZED / 2


def tables_within(stored):
    tables, left = {}, [stored]
    while left:
        value = left.pop()
        table = value.fields if isinstance(value, objects.Instance) else value
        if isinstance(table, dict) and table and id(table) not in tables:
            tables[id(table)] = table
            left += table.values()
    return list(tables.values())


def test_fuzzed_fields_make_a_layer_or_are_refused():
    """Damaged bytes seldom get past the parser, so this changes fields after it, in every class."""
    files = [
        (GOLDEN / "layers.t7").read_bytes(),
        dumps([{"layer": each} for each in one_of_each()]),
    ]
    layers = [case["layer"] for data in files for case in objects.read(data).values()]
    odd = [None, True, "b", {}, np.nan, np.inf, 0.5, *map(float, EXTREMES)]
    odd += [objects.Tensor.of(np.ones(shape, kind)) for shape in ([1], [2, 3]) for kind in "efl"]
    choose = random.Random(int(os.environ.get("LAMINA_FUZZ_SEED", 0)))
    refused = 0
    for _ in range(FUZZED):
        layer = choose.choice(layers)
        tables = tables_within(layer) or [{"": None}]
        table, donor = choose.choice(tables), choose.choice(tables)
        name = choose.choice(list(table))
        original = table[name]
        table[name] = choose.choice(choose.choice([odd, [layer, donor, *donor.values()]]))
        try:
            builder.build(layer, 10_000, {})
        except FormatError:
            refused += 1
        table[name] = original
    assert 0 < refused < FUZZED
