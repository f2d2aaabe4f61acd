//! Who may do what.

use serde::Deserialize;
use wildmatch::WildMatch;

use super::values::one_or_more;
use crate::serve::sessions::Identity;

pub struct Rights {
    members: People,
    pub answer: People,
    pub read: People,
    pub admin: People,
}

/// Nobody by default.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table with `users` or `groups`")]
pub struct People {
    /// Ids, in which `*` stands for any text.
    #[serde(deserialize_with = "one_or_more")]
    users: Vec<String>,
    #[serde(deserialize_with = "one_or_more")]
    groups: Vec<String>,
}

impl Rights {
    /// Nobody else can log in.
    pub fn of_owner() -> Self {
        Self::of_team(
            [(); 4].map(|()| People { users: vec!["*".into()], groups: Vec::new() }),
            false,
        )
    }

    /// A login gives an email address in lowercase.
    pub fn of_team(mut lists: [People; 4], are_ids_emails: bool) -> Self {
        if are_ids_emails {
            lists
                .iter_mut()
                .flat_map(|list| &mut list.users)
                .for_each(|user| user.make_ascii_lowercase());
        }
        let [members, answer, read, admin] = lists;
        Self { members, answer, read, admin }
    }

    /// Whether they may log in at all. A public provider vouches for the whole world.
    pub fn admit(&self, identity: &Identity) -> bool {
        [&self.members, &self.answer, &self.read, &self.admin]
            .iter()
            .any(|list| list.include(identity))
    }
}

impl People {
    pub fn include(&self, identity: &Identity) -> bool {
        self.users.iter().any(|user| WildMatch::new(user).matches(&identity.id))
            || self.groups.iter().any(|group| identity.groups.contains(group))
    }
}
