"""The spec of a CertificateSigningRequest, for a new key."""

import base64

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def request_spec(signer, subject, *names, usages=None, key=None):
    """It also asks to be an authority, which no signer may grant."""
    builder = x509.CertificateSigningRequestBuilder(x509.Name.from_rfc4514_string(subject))
    builder = builder.add_extension(x509.BasicConstraints(ca=True, path_length=None), True)
    if names:
        builder = builder.add_extension(x509.SubjectAlternativeName(names), False)
    request = builder.sign(key or ec.generate_private_key(ec.SECP256R1()), hashes.SHA256())
    purpose = "server auth" if signer.endswith("serving") else "client auth"
    return {
        "signerName": signer,
        "request": base64.b64encode(request.public_bytes(serialization.Encoding.PEM)).decode(),
        "usages": usages or ["digital signature", purpose],
    }
