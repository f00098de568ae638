"""Fetching the upstream files, which are not shipped: they have no licence, or terms of their own."""

import os
from pathlib import Path
from typing import Any

import pooch

_HOST = "https://raw.githubusercontent.com"
_CORA = "cdawei/tutorial_gml/46b27a5f7c9879135fe3f92320876e515888b754/data"
_FACEBOOK = "lucashu1/link-prediction/257604029069ba7baf6692e3839aa863bef22b06/facebook"
_LAZEGA = "jstats1702/redes-sociales-2022-2/3d233972985f60bec1e361d6b4c1653b20d46bd9/LazegaLawyers"
_NIPS = "gregoryyy/knowceans/f8aef6854f3a0f1328c57fa82a3b46e324efb780/knowceans-tools"
_AMEN = "cran/amen/ccdceba6873109ef929ab43402485a84a1733b6f/data"
_DRUGS = "stephenliu0423/PyDTI/96b132d86f5f45e0520b9edbec4a8b87e31db107/datasets"
_FACULTY = "cran/igraphdata/deedc8a65d0f789342a17f3b06a356b50a99c4d6/data"
_LEUVEN = "mikulatomas/dutch-concepts/626fbf2ee347291ba753ba5337d8f386f796163f/dutch_concepts/data/en"
_SWISS = "s7minhas/netModels/b11ccd822b74e4fb6545f520b3fa5e79e2a27de3/dataverseRepl/data"
_MULTINET = "cran/multinet/8b5fea840ac559cb1281d1e9bf5e6dc9a18a1e9d/inst/extdata"
_XERGM = "cran/xergm.common/965daf2aa93d161c7bc1c5339d958798c62e5dcd/data"
_SCHOOL = (
    "joshloyal/multidynet/834e536338b61228319bbfd6bf550abe6dac34b3/multidynet/datasets/raw_data/primaryschool"
)
_FACES = "Knowledge-and-Concepts-Lab/tripletTools/e9dfcd7a36eb5774b5d3338eec2b3211bc11acb3/inst/extdata"
_SYMBOLS = "uwdata/perceptual-kernels/eda46ab3d4018e42ef77746e8750777613531238/data/raw"
_MAMMAL_RATERS = [
    "9107f594587bedd484cd4f919ab2962881c3519c69319fb8c688d8f7e406e904",
    "394406f33902d3ca06bf4336053dfd182282dba0c5fe0acc47bee41e1bfe5ac8",
    "5574431911ba55f97971ed4db1ba8ba9998ae60213bd5d53bc4a10eee381ed56",
    "15fe74fd1741c279486a3ce85b6dbf295270c66177a6e617d5def3c7661656a6",
    "7a50a75aa006ea4dc92b754d82c226ba5175eb91977daafcdb6dba6d55333df4",
    "6f191858a04bd2183f5b535eb07c23ed90e7c8f4c33eb84e9150e045ba2b9d9d",
    "9ca72cc48931ec3f340556ca641288f745f14a34dccf1e98392268e0226ade19",
    "d559a153d3f6db6a05405373c377d2faeed28f1f14959ad1066588f2b2605553",
    "7efb95bf0dbea61053df85e477f30e5235c6ae4ed159b99334bce6314c35aed7",
    "6a2f5c144c24118c5b8fbf3ccac635f8e4481b816beec30cf86813dd72ae4318",
    "166645483c1e98574a1d9284ee0a1e6a46d4292c04a34f1badc251c7cc34e7e4",
    "8c530b47f248ecbdf26f7735821f8a8efa82c523c3c22c89d199e66282ecbe93",
    "e9bc68629b76ea05e6875029452777513faac9f088b62cd78d8b0ef01130a683",
    "8904b937cfff1abd9ebe2bd7cb70b415c14dbbb8365fc239cf5fbd57e193c8fe",
    "0fb76b2182d8a71cbc3a90ef67bb6f72121049ee9d7d2df224fd463ede2857c6",
    "52800e8db4b4cb5234c4b8babe05ad6a74fe8ada879d286ebc2bc4679988494f",
    "c02b9bac16996328aac73d0427d6260e22e315a54cce7b00efcb505b04899cec",
    "658c343243c38cae4c85beb91871752218d803422cbf40aba1aee16fbf08b7ce",
    "cb4a0f80f0f9c62d5e68710f2f1f746965ea9265a6d8aa5e332482fececc039f",
]
_FILES = {
    **{
        f"mammal_pairwise_similarities_respondent_{n}.csv": (
            f"{_LEUVEN}/pairwise_similarities/mammal/respondents",
            sha256,
        )
        for n, sha256 in enumerate(_MAMMAL_RATERS, 1)
    },
    "cfd36_triplets_individual.csv": (
        _FACES,
        "988c0652433e79d288096edc7b5148274d7e24a8db09d31c32440c3f2cd6b58f",
    ),
    "shapecolor-tm.txt": (_SYMBOLS, "30f9ae1914997fa4586fa5386af85753eb276d1449349fc1f104dbfac37282f8"),
    "shapesize-td.txt": (_SYMBOLS, "617c137eb05fbad94de4b34ece46192a3908ea2554d68c20641d477a544fad69"),
    "aucs.mpx": (_MULTINET, "9deedf656b79d4ee7367976f896e483f5a221600b1c3dea1bbc2536e1aef532c"),
    "knecht.rda": (_XERGM, "57f8038055d25f81277c9b5682554fb078bc9f200c2989629e66c3ea15cf77bf"),
    "metadata_primaryschool.txt": (
        _SCHOOL,
        "92844d1206ba38825d6ca801563cfc5c0f1c993f3efd012012c21aceaeff4329",
    ),
    "primaryschool.csv": (_SCHOOL, "87aea59c5afa2b83cf330d47f237a52f4d80cb3c28547dfc4056d164e71e23e3"),
    "107.edges": (_FACEBOOK, "c5accd51eb9f340bd02fdee251485c21a8f5df5c161125d608a7ad297bd4d965"),
    "107.feat": (_FACEBOOK, "bb9f271516cf3c140490b9e163a9da9f14ea5d99fb0d8cfed1024ec0986e4dd7"),
    "107.featnames": (_FACEBOOK, "f66814da7081ab8c2f6301ad1b180d17f40c6ad576d103cc799001706ff0ec60"),
    "ELadv.dat": (_LAZEGA, "16c712d02ca8bfa34bc2d55fa997f111de3d565833cdef801b629138a5ec8b45"),
    "ELattr.dat": (_LAZEGA, "f39032236a61cf9ff06763d0d720a4dfcabed91167b4d23cfca69e33be4fc64b"),
    "ELfriend.dat": (_LAZEGA, "22377bf5ee45034f02c64d09003c437b1ef7ec38525556dd3545e7fd308d83d2"),
    "ELwork.dat": (_LAZEGA, "1a1096c3ceb50f5161e8301a988f192d461050996f8d7bbcb540ab2a261c369e"),
    "cora.zip": (_CORA, "9273b94853b2b8ee50eeb7428b54792013b4988a7106535a9056f71bdfbffc8b"),
    "nips-corpus-20111211.zip": (_NIPS, "0ab35663f1f0e8d5e9026a01f35750a1f39e2885c5d2a1cdac360db10f4f3a50"),
    "IR90s.RData": (_AMEN, "200d8901b8d74b83a564f940b701198684c7d723adaf2d3bc9d5557d61e23910"),
    "UKfaculty.rda": (_FACULTY, "96f54190f9172681ab97d2f24b9358b03044941f846330c782f0501d9ed6c10b"),
    "climate0205-allop.csv": (_SWISS, "d916f7db1d49bc6c723e03aecb569c847573e017cb9684b70c4f91cd886985b9"),
    "climate0205-collab.csv": (_SWISS, "8026794dd9a359c99c657ae98378813180190ca7cc090775a451341f5d52056e"),
    "climate0205-committee.csv": (_SWISS, "9d1bff67888739d0c1bf69e1685b7fa5d5d7313ff1376532e4f1e6a2cc94daf9"),
    "climate0205-prefdist.csv": (_SWISS, "75e5fcf7d45695fea38719480a6df6f31ca9984d79c5b300c3e95422b3e97e33"),
    "climate0205-rep.csv": (_SWISS, "3e23f4e422dbd8e489fb54ad7b38fd828b44a61086d9602b8f1df038bbd3ebc9"),
    "climate0205-type.csv": (_SWISS, "e9451c2e4f5a185db4ef1cfe5b90110753113bebd7ce5540a6b3aa66746769b7"),
    "gpcr_admat_dgc.txt": (_DRUGS, "49b2a8a0139dac3116399618bfefc9d1afcc276ce31b7de4e241d1b6e62ef8ab"),
    "gpcr_simmat_dc.txt": (_DRUGS, "ba9c1cf096f0f688d1341fec22ebdecb63162005394d3b5ec3e2f2ef3fd40df9"),
    "gpcr_simmat_dg.txt": (_DRUGS, "c58c4311d2086a6914208ed0914598528ce54ade88eb52b0f737eedcaf5001e4"),
    "mammal_exemplar_features_sum.csv": (
        f"{_LEUVEN}/exemplar_feature_judgments/exemplar_features/categories/mammal",
        "d8756102851add06285705c71470815bfcbebb938eef7f9bd5f494ad84ba0970",
    ),
    "mammal_pairwise_similarities_mean.csv": (
        f"{_LEUVEN}/pairwise_similarities/mammal",
        "c7afbf373455e6adb7d3b66f3b644e3123648c7a13edb72006b958803416547f",
    ),
    "sheep.RData": (_AMEN, "5389212a9dcc9c1232bfcdbd517460fdaa5dda7f27abbed831d72f67702dd72b"),
}


def fetch(name: str) -> Path:
    """The file, checked against its hash, in `SCA_BAYES_DATA` or else the user's cache."""
    folder = Path(os.environ.get("SCA_BAYES_DATA") or pooch.os_cache("sca_bayes"))
    upstream, sha256 = _FILES[name]
    url = f"{_HOST}/{upstream}/{name}"
    path = folder.expanduser() / name
    if path.exists():
        if pooch.file_hash(str(path)) == sha256:
            return path
        problem = (
            f"{path} is damaged or is another version (its SHA256 is wrong), and could not be replaced from"
        )
        advice = "Replace it, or set SCA_BAYES_DATA to a folder that has a good copy."
    else:
        problem = f"{path} is missing, and could not be downloaded from"
        advice = "Put the file there, or set SCA_BAYES_DATA to a folder that has it."
    try:
        pooch.retrieve(url, f"sha256:{sha256}", fname=name, path=path.parent)
    except OSError as error:
        raise OSError(f"{problem} {url} ({type(error).__name__}). {advice}") from error
    # A download is private to its owner; these are public data, so whoever can read the folder may read them.
    path.chmod(path.parent.stat().st_mode & 0o044 | 0o600)
    return path


def read_r(name: str) -> Any:
    """The objects in a file that R saved, by name."""
    try:
        import rdata
    except ImportError as error:
        raise ImportError(
            f"{name} is in R's format, which needs the rdata package: pip install 'sca-bayes[datasets]'."
        ) from error
    classes = {**rdata.conversion.DEFAULT_CLASS_MAP, "igraph": lambda parts, _: parts}
    return rdata.read_rda(fetch(name), constructor_dict=classes)
