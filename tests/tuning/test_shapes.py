import pytest

from npusim import InputError, Search, Trial, load_chip
from npusim.kernels import GroupedMatmul, Matmul, PagedAttention, RmsNorm, SplitV
from npusim.tuning.shapes import Layer, default_values, read_layers, tune_layers

EXPECTED = [
    Layer("qkv", Matmul(64, 4096, 128), 32),
    Layer("head", Matmul(1, 32000, 128, "int8", transpose_b=True), 1),
]
MATMUL_OPTIONS = {key: value for key, value in default_values(Matmul).items() if key != "dtype"}
CLEAN = "name,m,n,k,dtype,transpose_b,count\nqkv,64,4096,128,,,32\nhead,1,32000,128,int8,true,1\n"


@pytest.fixture
def read(tmp_path):
    def of(text, problem=Matmul, **defaults):
        path = tmp_path / "layers.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_layers(path, problem, defaults or default_values(problem), load_chip("910B1"))

    return of


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN + "Total,65,36096,256,,,33\n",
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Layers of our model\n\n" + CLEAN.replace(",", ";") + ";;;;;;\n",
        CLEAN.replace(",", "\t").replace("int8\ttrue", "INT8\tYES"),
        CLEAN.replace("name,m,n,k,dtype,transpose_b", "Layer, M, N, K, DType, Transpose B"),
        CLEAN.replace("4096", '"4,096"').replace("32000", '"32,000"').replace("128", "128.0"),
        CLEAN.replace(",", ";").replace("4096", "4.096").replace("32000", "32 000"),
        CLEAN.replace("\n", ",remark\n"),
        CLEAN.replace("4096", "4.096E+03").replace("32000", f"{32000:.18e}"),
        "name,m,n,k,dtype,transpose_b,count\nqkv,6.4E+01,4.096E+03,1.28E+02,,0E+00,3.2E+01\n"
        "head,1E+00,3.2E+04,1.28e2,int8,1.0,1E+00\n",
        "," + CLEAN.replace("\nqkv", "\n0,qkv").replace("\nhead", "\n1,head"),
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(text, read):
    assert read(text) == EXPECTED


def test_a_list_may_mix_kernels(read):
    text = (
        "Kernel,m,n,k,rows,cols,lengths,dtype\n,1,2,3,,,,\nRmsNorm,,,,4,5,,\n"
        'grouped_matmul,,16,32,"128,0,256",,,int8\nPaged Attention,,,,,,4096.0,\nTotal,,,,,,,\n'
    )
    assert [layer.problem for layer in read(text, dtype="bfloat16", **MATMUL_OPTIONS)] == [
        Matmul(1, 2, 3, "bfloat16"),
        RmsNorm(4, 5),
        GroupedMatmul((128, 0, 256), 16, 32, "int8"),
        PagedAttention((4096,)),
    ]


def test_tuples_and_rows_with_no_name(read):
    layers = read('shape,sizes\n8x16,"2, 6"\n', SplitV, axis=0, dtype="int8")
    assert layers == [Layer("line 2", SplitV((8, 16), (2, 6), 0, "int8"), 1)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the file is empty"),
        ("64,64,64\n", "no header row with the columns m, n, k"),
        ("m,n,k\n", "no shape below the header"),
        ("m,n\n1,2\n", "there is no column 'k'"),
        ("m,n,k,dtpye\n1,2,3,int8\n", "'dtpye' would have no effect. Did you mean 'dtype'"),
        (
            "m,n,k,sparsity\n1,2,3,0.5\n",
            "'sparsity' would have no effect.* The columns are name, count, m, n, k",
        ),
        ("m,n,k\n1E+00,4E+03,3E+00\n", "line 2: n must be a whole number, not '4E"),
        ("m,n,k\n1.00E+00,1.23E+04,3\n", "line 2: n must be a whole number, not '1.23E"),
        ("m,n,k\n1,2,3\n1,,3\n", "line 3: n is empty"),
        ("m,n,k\n1,2.5,3\n", "line 2: n must be a whole number, not '2.5'"),
        ("m,n,k\n1,32.000,3\n", "line 2: n is '32.000', which may mean 32 or 32000"),
        ("m,n,k\n1,1.23E+04,3\n", "line 2: n must be a whole number, not '1.23E"),
        ("m,n,k\n1,1.25e1,3\n", "line 2: n must be a whole number, not '1.25e1'"),
        ("m,n,k\n0,2,3\n", "line 2: m "),
        ("m,n,k,heads\n1,2,3,\n1,2,3,8\n", "line 3: matmul has no heads"),
        ("kernel,rows\nrmsnrom,3\n", "line 2: there is no kernel 'rmsnrom'. Did you mean 'rms_norm'"),
        ("kernel,rows\nrms_norm,3\n", "line 2: cols is empty"),
        ('kernel,lengths\npaged_attention,"4,096"\n', "line 2: lengths is a list"),
        ('kernel,lengths,repeat\npaged_attention,"32,768","1,024"\n', "may be one number or a list"),
        ("m,n,k,count\n1,2,3,0\n", "line 2: count must be at least 1"),
        ("m,n,k,transpose_a\n1,2,3,maybe\n", "line 2: transpose_a must be true or false"),
        ("m,n,k\n1000000,1000000,1000000\n", "line 2: .*6,000,000,000,000 B"),
        ("m,n,k\n1,2,3\n".encode("utf-16"), "not UTF-8"),
        ("m,n,k\n" + 1001 * "1,2,3\n", "at most 1,000 shapes"),
        ("m,n,k\n" + (1 << 20) * "\n", "larger than 1 MiB"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_list_is_refused_with_its_file_line_and_cause(text, message, read):
    with pytest.raises(InputError, match=rf"layers\.csv: .*{message}"):
        read(text)


def test_layers_of_one_shape_share_a_search():
    searched = []

    def search_of(problem, related):
        searched.append(problem)
        return Search(kernel="matmul", chip="910B1", method="screened", points=problem.m, trials=[])

    searches = list(tune_layers([*EXPECTED, Layer("again", Matmul(64, 4096, 128), 2)], search_of))
    assert searched == [layer.problem for layer in EXPECTED]
    assert [(it.label, it.count, it.points) for it in searches] == [
        ("qkv", 32, 64),
        ("head", 1, 1),
        ("again", 2, 64),
    ]


def test_a_search_starts_from_the_winners_of_the_nearest_shapes_of_its_kernel():
    starts = []

    def search_of(problem, related):
        starts.append([tiling["of"] for tiling in related])
        winner = Trial(config={"of": problem}, time_us=1)
        return Search(kernel=problem.name, chip="910B1", method="screened", points=1, trials=[winner])

    problems = [
        Matmul(4096, 64, 64),
        Matmul(8, 64, 64),
        Matmul(512, 64, 64),
        RmsNorm(16, 64),
        Matmul(16, 64, 64),
    ]
    list(tune_layers([Layer("", problem, 1) for problem in problems], search_of))
    assert starts[3:] == [[], [problems[1], problems[2]]]


def test_shapes_with_lists_are_near_if_their_sums_are():
    starts = []

    def search_of(problem, related):
        starts.append([tiling["of"] for tiling in related])
        problem.arguments()  # which leaves a block table in the problem
        winner = Trial(config={"of": problem}, time_us=1)
        return Search(kernel=problem.name, chip="910B1", method="screened", points=1, trials=[winner])

    problems = [PagedAttention(lengths) for lengths in ([9000], [300, 17], [2000, 5, 5], [200, 100, 50, 1])]
    problems[-1].arguments()
    list(tune_layers([Layer("", problem, 1) for problem in problems], search_of))
    assert starts[-1] == [problems[1], problems[2]]
