"""A LibreOffice profile with no dialogs in the way, and no corrections to what is typed."""

PROFILE_PATH = ".config/libreoffice/4/user/registrymodifications.xcu"  # Under HOME.

_SWITCHED_OFF = {
    "Office.Common/Misc": ("FirstRun", "ShowTipOfTheDay"),
    "Office.Common/Save/Document": ("WarnAlienFormat",),
    "Office.Recovery/RecoveryInfo": ("Enabled",),
    "Office.UI.Infobar/Enabled": ("Donate", "GetInvolved", "WhatsNew"),
    "Office.Calc/Input": ("AutoInput",),
    "Office.Writer/AutoFunction/Completion": ("Enable",),
    "Office.Writer/AutoFunction/Format/ByInput": ("Enable",),
    "Office.Common/AutoCorrect": (
        "AddNonBreakingSpace",
        "CapitalAtStartSentence",
        "ChangeDash",
        "ChangeOrdinalNumber",
        "ChangeUnderlineWeight",
        "CorrectAccidentalCapsLock",
        "ReplaceDoubleQuote",
        "ReplaceSingleQuote",
        "SetInetAttribute",
        "TwoCapitalsAtStart",
        "UseReplacementTable",
    ),
}


def profile() -> bytes:
    settings = [(path, name, "false") for path, names in _SWITCHED_OFF.items() for name in names]
    # Later than any release, so that none greets the user as new.
    settings.append(("Setup/Product", "ooSetupLastVersion", "999.0"))
    items = "".join(
        f'<item oor:path="/org.openoffice.{path}">'
        f'<prop oor:name="{name}" oor:op="fuse"><value>{value}</value></prop></item>\n'
        for path, name, value in settings
    )
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n'
        f'<oor:items xmlns:oor="http://openoffice.org/2001/registry">\n{items}</oor:items>\n'
    ).encode()
