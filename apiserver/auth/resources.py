"""The kinds that access control brings."""

from .reviews import REVIEW_RESOURCES
from .role_kinds import ROLE_RESOURCES
from .signing_requests import SIGNING_REQUEST

RESOURCES = [*REVIEW_RESOURCES, SIGNING_REQUEST, *ROLE_RESOURCES]
