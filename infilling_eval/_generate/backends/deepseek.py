"""DeepSeek's hosted FIM service. It takes no seed."""

from functools import partial

from infilling_eval._generate.api import Api, hosted_body, read_first_choice
from infilling_eval._generate.backend import Backend
from infilling_eval._generate.server import Server

_API = Api(
    default_url="https://api.deepseek.com",
    root="/beta",
    path="/completions",
    key_variable="DEEPSEEK_API_KEY",
    vendor_host="api.deepseek.com",
    is_hosted=True,
    body=partial(hosted_body, most_stops=16),
    read=read_first_choice,
)

BACKEND = Backend(partial(Server, _API), flags=("--send-suffix", "--base-url"), own_preset="deepseek")
