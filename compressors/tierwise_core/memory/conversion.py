"""Turns a fact into the form that exported Markdown holds, and back, so that `Fact` can be renamed freely."""

from msgspec import structs

from tierwise_core.common import format1, format2
from tierwise_core.memory.facts import Fact, Owner, Source


def exported_fact(fact: Fact) -> format1.Fact:
    owner = format1.Owner(
        tenant=fact.owner.tenant,
        audience=fact.owner.audience,
        user=fact.owner.user,
        project=fact.owner.project,
    )
    source = format1.Source(
        conversation=fact.source.conversation,
        position=fact.source.position,
        node=fact.source.node,
        document=fact.source.document,
    )
    return format1.Fact(
        owner=owner,
        subject=fact.subject,
        attribute=fact.attribute,
        value=fact.value,
        quote=fact.quote,
        origin=fact.origin,
        source=source,
        true_from=fact.true_from,
        expires=fact.expires,
        true_until=fact.true_until,
        state=fact.state,
        number=fact.number,
        version=fact.version,
        edit=fact.edit,
        why=fact.why,
        recorded=fact.recorded,
        retired=fact.retired,
    )


def working_fact(exported: format1.Fact) -> Fact:
    owner = Owner(
        tenant=exported.owner.tenant,
        audience=exported.owner.audience,
        user=exported.owner.user,
        project=exported.owner.project,
    )
    source = Source(
        conversation=exported.source.conversation,
        position=exported.source.position,
        node=exported.source.node,
        document=exported.source.document,
    )
    return Fact(
        owner=owner,
        subject=exported.subject,
        attribute=exported.attribute,
        value=exported.value,
        quote=exported.quote,
        origin=exported.origin,
        source=source,
        true_from=exported.true_from,
        expires=exported.expires,
        true_until=exported.true_until,
        state=exported.state,
        number=exported.number,
        version=exported.version,
        edit=exported.edit,
        why=exported.why,
        recorded=exported.recorded,
        retired=exported.retired,
    )


def exported_links(fact: Fact) -> format2.FactLinks:
    speaker = (fact.speaker.user, fact.speaker.project) if fact.speaker else None
    return format2.FactLinks(speaker=speaker, corrects=fact.corrects, ends=fact.ends)


def with_links(fact: Fact, links: format2.FactLinks) -> Fact:
    speaker = Owner(fact.owner.tenant, "user", *links.speaker) if links.speaker else None
    return structs.replace(fact, speaker=speaker, corrects=links.corrects, ends=links.ends)
