"""The fixed lists of reasons that cross the wire. Details stay in the sender's own log."""

from enum import StrEnum


class SiteCode(StrEnum):
    """Why a site says no. The server shows each value's sentence to the coordinator."""

    NEEDS_APPROVAL = "waits for `fed-client approve`"
    NEW_PEER_KEY = "waits for its staff to accept a peer's new key"
    DECLINED = "its staff declined the study"
    TOO_FEW_SITES = "its policy needs more sites in every sum"
    NEEDS_PRIVACY = "its policy requires differential privacy"
    OVER_BUDGET = "the study would pass its lifetime privacy budget"
    NO_RESULTS_BY_SITE = "its policy forbids results under its own name"
    WRONG_ROLE = "the study and its policy disagree on whether it only evaluates"
    BAD_POLICY = "its policy file cannot be read"
    BAD_STUDY = "it cannot read the study, and may need a newer release"
    STUDY_CHANGED = "the study or its roster changed after consent"
    DATA_UNFIT = "its data did not pass the check; see the site's log"
    NOT_TAKING_PART = "it is not taking part in this study"
    NOT_IN_PLAN = "the study does not allow that quantity"
    NOT_FINITE = "its result was NaN, infinite or too large; lower the learning rate"
    VALUES_LOST = "it can no longer give the values that it gave before"
    SIGNED_OTHERS = "it has given this sum before, with other sites"
    UNSAFE_SUM = "it refused a sum that breaks the protocol's rules"
    NO_PROGRESS = "it made no progress before the deadline"
    DISK_FULL = "its disk is full"
    FAULT = "it met an error; see the site's log"


class ServerCode(StrEnum):
    """Why the server turns a connection away."""

    PROTOCOL = "The server speaks another version of the protocol."
    UNKNOWN_INVITE = "The server does not know this invite."
    USED_INVITE = "This invite has already been used."
    EXPIRED_INVITE = "This invite has expired."
    TOO_MANY_ATTEMPTS = "The server has seen too many failed enrolments from this address."
    REVOKED = "The coordinator has revoked this site's certificate."
    ALREADY_CONNECTED = "Another fed-client is already connected under this site's name."
