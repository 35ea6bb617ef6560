"""OpenID discovery: what another service needs to check a service-account token by itself."""

from fastapi import APIRouter, Request, Response

from wherry.api.objects import encode

from ..call import Call
from .account_tokens import ALGORITHM, ISSUER

router = APIRouter()
_CACHED = {"Cache-Control": "public, max-age=3600"}


@router.get("/.well-known/openid-configuration")
@router.get("/.well-known/openid-configuration/")
async def configuration() -> Response:
    document = {
        "issuer": ISSUER,
        "jwks_uri": f"{ISSUER}/openid/v1/jwks",
        "response_types_supported": ["id_token"],
        "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": [ALGORITHM],
    }
    return Response(encode(document), headers=_CACHED, media_type="application/json")


@router.get("/openid/v1/jwks")
@router.get("/openid/v1/jwks/")
async def keys(request: Request) -> Response:
    call: Call = request.scope["call"]
    document = {"keys": [call.server.gate.account_tokens.public_key]}
    return Response(encode(document), headers=_CACHED, media_type="application/jwk-set+json")
