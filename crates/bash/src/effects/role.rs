//! The words in which the table says what a command does.

/// The most that a command or an option may do. The order is from least to most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Effect {
    /// It changes nothing.
    Reads,
    /// It changes files or other state.
    Writes,
    /// It runs code, and so may do anything.
    #[default]
    Runs,
}

/// What an operand, or the value of an option, is to its program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// No path at all.
    Text,
    /// Prose, such as a commit's message.
    Message,
    /// What is searched for.
    Pattern,
    /// No path, but given it the program changes something, as in `git branch NAME`.
    Change,
    /// Text that is printed as it is.
    Print,
    /// A path of which only the name or the metadata is used.
    Name,
    /// As `Name`, and the program prints it or the names below it.
    List,
    /// The folder that the program works in.
    Folder,
    /// A glob that selects among the files below the operands.
    Filter,
    Read,
    /// It is read, but not shown, so a name that is not known is no reason for doubt.
    Peek,
    /// A file, or else the input, that lists further operands.
    Names,
    /// A key that the program proves itself with, and neither shows nor sends.
    Credential,
    /// A revision or a path, or both as in `HEAD:a`. It is read.
    Revision,
    /// Text in which a file to read follows `@`, `<` or `file://`.
    Data,
    /// It is read with all that is in it.
    Copy,
    Write,
    /// It is read and written.
    Edit,
    /// A folder that is made.
    Create,
    /// It is written, and so is each source's name below it.
    Into,
    /// It is written with all that is in it.
    Replace,
    /// A folder that is written, and that the program works in.
    Unpack,
    /// An address whose last name is written.
    Download,
    /// The target of a link, through which anything may happen to it.
    Link,
    /// It is deleted with all that is in it.
    Delete,
    /// As `Copy` and `Delete`.
    Move,
    /// A program in sed's language.
    Sed,
    /// A program in awk's language.
    Awk,
    /// A command, or a setting that may name one.
    Command,
    /// Anything may happen to a path in it.
    Any,
}

impl Role {
    pub(super) fn named(name: &str) -> Result<Self, String> {
        Ok(match name {
            "text" => Self::Text,
            "message" => Self::Message,
            "pattern" => Self::Pattern,
            "print" => Self::Print,
            "name" => Self::Name,
            "list" => Self::List,
            "folder" => Self::Folder,
            "filter" => Self::Filter,
            "read" => Self::Read,
            "names" => Self::Names,
            "credential" => Self::Credential,
            "revision" => Self::Revision,
            "data" => Self::Data,
            "copy" => Self::Copy,
            "write" => Self::Write,
            "edit" => Self::Edit,
            "create" => Self::Create,
            "into" => Self::Into,
            "change" => Self::Change,
            "peek" => Self::Peek,
            "replace" => Self::Replace,
            "unpack" => Self::Unpack,
            "download" => Self::Download,
            "link" => Self::Link,
            "delete" => Self::Delete,
            "move" => Self::Move,
            "sed" => Self::Sed,
            "awk" => Self::Awk,
            "command" => Self::Command,
            "any" => Self::Any,
            _ => return Err(format!("`{name}` is no role")),
        })
    }

    pub(crate) fn effect(self) -> Effect {
        match self {
            Self::Write | Self::Edit | Self::Create | Self::Into | Self::Replace => Effect::Writes,
            Self::Unpack | Self::Download | Self::Delete | Self::Move => Effect::Writes,
            Self::Change | Self::Link | Self::Any => Effect::Writes,
            Self::Command => Effect::Runs,
            _ => Effect::Reads,
        }
    }
}
