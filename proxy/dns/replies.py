"""From a query's bytes to its reply's. Only this file knows the wire format."""

import logging
import random
from collections.abc import Iterable

from dns import edns, flags, opcode, rcode, rdataclass, rdatatype, rrset
from dns.exception import DNSException
from dns.message import Message, from_wire, make_query, make_response
from dns.name import Name, from_text

from .forwarding import HEADER_BYTES, Forwarder, Unanswered
from .zone import TTL_SECONDS, Found, Record, Zone, authority

log = logging.getLogger(__name__)

PLAIN_UDP_BYTES, MOST_UDP_BYTES, MOST_TCP_BYTES = 512, 1232, 65535  # 1232 is never fragmented.
MOST_ALIASES = 8
MOST_HINTS = 16  # With more SRV targets than this, their addresses would only crowd the reply.
OFFLINE = edns.EDEOption(edns.EDECode.BLOCKED, "the cluster is offline")


async def reply_to(packet: bytes, tcp: bool, zone: Zone, outside: Forwarder | None) -> bytes | None:
    """None for what is no query: answering a reply could start an endless exchange."""
    if len(packet) < HEADER_BYTES or int.from_bytes(packet[2:4]) & flags.QR:
        return None
    try:
        query = from_wire(packet)
    except Exception:  # The parser raises more than its own errors.
        return _bare(packet, rcode.FORMERR)
    try:
        if not _objection(query) and outside and not _find(zone, query.question[0].name):
            return await outside.ask(packet, tcp)
        reply = await _answer(query, zone, outside)
        limit = min(max(query.payload, PLAIN_UDP_BYTES), MOST_UDP_BYTES)
        return reply.to_wire(max_size=MOST_TCP_BYTES if tcp else limit, prefer_truncation=True)
    except (DNSException, Unanswered) as error:  # Such as an ExternalName that DNS cannot spell.
        log.debug("cannot answer %s: %s", query.question, error)
        return _empty(query, rcode.SERVFAIL).to_wire()


async def _answer(query: Message, zone: Zone, outside: Forwarder | None) -> Message:
    if objection := _objection(query):
        return _empty(query, objection)
    reply, name, type_ = _empty(query), query.question[0].name, query.question[0].rdtype
    for _ in range(MOST_ALIASES):
        if (found := _find(zone, name)) is None:
            await _go_outside(reply, name, outside)
            return reply
        reply.flags |= flags.AA
        records = found.records or ()
        if matching := [each for each in records if type_.name in (each.type, "ANY")]:
            reply.answer += _sets(name, random.sample(matching, len(matching)))
            reply.additional += _addresses_of_targets(matching, zone)
            return reply
        if not records or records[0].type != "CNAME":
            reply.set_rcode(rcode.NXDOMAIN if found.records is None else rcode.NOERROR)
            reply.authority += _sets(from_text(".".join(found.apex)), [authority(found.apex)])
            return reply
        reply.answer += _sets(name, records)
        name = from_text(records[0].data)
    return _empty(query, rcode.SERVFAIL)


async def _go_outside(reply: Message, name: Name, outside: Forwarder | None) -> None:
    if outside:
        query = make_query(name, reply.question[0].rdtype, use_edns=0, payload=MOST_UDP_BYTES)
        theirs = from_wire(await outside.ask(query.to_wire(), tcp=False))
        if theirs.flags & flags.TC:
            theirs = from_wire(await outside.ask(query.to_wire(), tcp=True))
        reply.answer += theirs.answer
        reply.authority += theirs.authority
        reply.set_rcode(theirs.rcode())
    elif not reply.answer:
        # Not REFUSED, which musl's resolver ignores: Alpine would wait five seconds for each name.
        reply.set_rcode(rcode.NXDOMAIN)
        if reply.edns == 0:
            reply.use_edns(payload=MOST_UDP_BYTES, options=[OFFLINE])


def _objection(query: Message) -> rcode.Rcode | None:
    if query.opcode() != opcode.QUERY:
        return rcode.NOTIMP
    if len(query.question) != 1:
        return rcode.FORMERR
    if query.edns > 0:
        return rcode.BADVERS
    question = query.question[0]
    if question.rdclass != rdataclass.IN or question.rdtype in (rdatatype.AXFR, rdatatype.IXFR):
        return rcode.REFUSED
    return None


def _find(zone: Zone, name: Name) -> Found | None:
    return zone.find(tuple(label.lower().decode("latin-1") for label in name.labels[:-1]))


def _addresses_of_targets(records: Iterable[Record], zone: Zone) -> list[rrset.RRset]:
    targets = {each.data.rpartition(" ")[2] for each in records if each.type == "SRV"}
    sets = []
    for target in map(from_text, targets if len(targets) <= MOST_HINTS else ()):
        if found := _find(zone, target):
            sets += _sets(target, [each for each in found.records or () if each.type != "SRV"])
    return sets


def _sets(name: Name, records: Iterable[Record]) -> list[rrset.RRset]:
    """One for each record, since a reply that is too long is cut between sets."""
    return [
        rrset.from_text(name, TTL_SECONDS, rdataclass.IN, each.type, each.data)
        for each in dict.fromkeys(records)
    ]


def _empty(query: Message, code: rcode.Rcode = rcode.NOERROR) -> Message:
    reply = make_response(query, recursion_available=True, our_payload=MOST_UDP_BYTES, pad=0)
    reply.set_rcode(code)
    return reply


def _bare(packet: bytes, code: rcode.Rcode) -> bytes:
    """A header alone, for a packet of which only the id can be trusted."""
    return packet[:2] + (flags.QR | code).to_bytes(2) + bytes(8)
