//! The files that a scenario names: a group's data, and a body to upload.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use regex::Regex;

use super::Compiler;
use crate::data::{Columns, Table, text_of_file};
use crate::document::{Document, File};
use crate::error::{Checked, Position};
use crate::fields::Fields;
use crate::recipe::Given;
use crate::step::Body;
use crate::template::NoUser;
use crate::units;
use crate::yaml::Node;
use chatstorm_support::suggest::nearest;

/// Data files, read once however many variants use them.
pub(crate) struct Tables {
    /// The scenario, and the files that it includes.
    files: Vec<File>,
    api: Option<usize>,
    given: Option<Arc<Given>>,
    loaded: HashMap<(PathBuf, Columns), Arc<Table>>,
    /// The files to upload whose names are known before the run.
    uploads: Vec<PathBuf>,
}

impl Tables {
    pub(crate) fn new(document: &Document, given: Option<Arc<Given>>) -> Self {
        let (files, api) = (document.files.clone(), document.api);
        Self { files, api, given, loaded: HashMap::new(), uploads: Vec::new() }
    }

    /// The data files and the included files.
    pub(crate) fn paths(&self) -> Vec<PathBuf> {
        let included = self.files.iter().filter_map(|file| file.path.as_ref());
        let all = self.loaded.keys().map(|(path, _)| path).chain(included);
        Vec::from_iter(BTreeSet::from_iter(all.cloned()))
    }

    fn folder_of(&self, at: Position) -> &Path {
        &self.files[usize::from(at.file)].folder
    }

    /// "line 12", with the file's name if it is an included one.
    pub(super) fn line_of(&self, at: Position) -> String {
        let label = Path::new(&self.files[usize::from(at.file)].label);
        match label.file_name().filter(|_| at.file > 0) {
            Some(name) => format!("{}, line {}", name.display(), at.line),
            None => format!("line {}", at.line),
        }
    }

    pub(super) fn is_from_api(&self, at: Position) -> bool {
        self.api.is_some_and(|api| usize::from(at.file) >= api)
    }

    /// Each data file, by its name in the scenario.
    pub(crate) fn all(&self) -> impl Iterator<Item = (String, &Table)> {
        self.loaded.iter().map(|((path, _), table)| (self.name_of(path), &**table))
    }

    /// Each file to upload, by its name in the scenario, with its size.
    pub(crate) fn uploads(&self) -> impl Iterator<Item = (String, u64)> {
        self.uploads
            .iter()
            .filter_map(|path| Some((self.name_of(path), path.metadata().ok()?.len())))
    }

    fn name_of(&self, path: &Path) -> String {
        path.strip_prefix(&self.files[0].folder).unwrap_or(path).display().to_string()
    }

    fn given(&self, path: &Path) -> Option<&str> {
        self.given.as_ref()?.files.get(path).map(String::as_str)
    }

    fn load(&self, path: &Path, columns: &Columns) -> Checked<Table> {
        match self.given(path) {
            Some(text) => Table::read(path, text, columns),
            None => Table::read(path, &text_of_file(path)?, columns),
        }
    }

    fn existing(&self, name: &str, node: &Node, is_there: fn(&Path) -> bool) -> Checked<PathBuf> {
        let path = self.folder_of(node.at).join(name);
        if self.given(&path).is_some() || is_there(&path) {
            return Ok(path);
        }
        let cause = format!("there is no file {}", path.display());
        let mend = match self.given {
            Some(_) => "workers are not sent files to upload: put it there, or use `random_bytes`",
            None => "give the path from the scenario's own folder",
        };
        Err(node.error(cause, mend))
    }
}

/// Finds the columns that a group's templates name. Also returns one that is certainly required, if
/// there is any.
fn columns_named(group: &Node) -> (Columns, Option<&str>) {
    static FIELD: LazyLock<Regex> = LazyLock::new(|| {
        let field = r#"(?:\.([A-Za-z0-9_]+)|\[['"]([^'"]+)['"]\])"#;
        Regex::new(&format!(r#"([A-Za-z0-9_]*){field}|attribute *= *['"]([^'"]+)"#)).expect("valid")
    });
    let (mut columns, mut certain, mut reads_rows) = (Columns::default(), None, false);
    group.each_scalar(&mut |text| {
        reads_rows |= text.contains("rows");
        let is_guarded = text.contains("default") || text.contains("defined");
        for found in FIELD.captures_iter(text) {
            let name = found.iter().skip(2).flatten().next().expect("one of them").as_str();
            let before = &text[..found.get_match().start()];
            let of = found.get(1).map_or("", |of| of.as_str());
            if of == "row" && !before.ends_with('.') {
                columns.wanted.insert(name.to_owned());
                let is_inside = before.rfind("{{") > before.rfind("}}");
                certain = certain.or(found.get(2).filter(|_| is_inside && !is_guarded));
            } else if text.contains("{{") && !["user", "env"].contains(&of) {
                columns.possible.insert(name.to_owned());
            }
        }
    });
    columns.possible.retain(|_| reads_rows);
    (columns, certain.map(|name| name.as_str()))
}

impl Compiler<'_> {
    pub(super) fn table(&mut self, node: &Node, group: &Node) -> Checked<Arc<Table>> {
        let name = self.fixed(node, units::text)?;
        let (columns, certain) = columns_named(group);
        let key = (self.tables.existing(&name, node, Path::exists)?, columns);
        if !self.tables.loaded.contains_key(&key) {
            let table = self.tables.load(&key.0, &key.1)?;
            self.tables.loaded.insert(key.clone(), Arc::new(table));
        }
        let table = self.tables.loaded[&key].clone();
        // If no wanted column resembles the first row, that row is probably data and not a header.
        // Listing the columns in the error would then show a user's cells, password included.
        let is_like_a_column = |name: &String| {
            let columns = table.columns().iter().map(String::as_str);
            table.column(name).is_some() || nearest(name, columns).is_some()
        };
        if let Some(column) = certain.filter(|_| !key.1.wanted.iter().any(is_like_a_column)) {
            let mend = "a data file is a CSV table with a header: add one, or use its names";
            return Err(node.error(format!("{name} has no column `{column}`"), mend));
        }
        self.names.define_rows(&table);
        Ok(table)
    }

    pub(super) fn check_rows(&mut self, table: &Table, users: u64, group: Fields) -> Checked<()> {
        let rows = table.row_count() as u64;
        if rows >= users || rows > 0 && self.fixed_or(group.get("cycle"), units::flag, false)? {
            return Ok(());
        }
        Err(group.need("data", "users.csv")?.error(
            format!("there are {users} users, and the data file has {rows} rows"),
            "add rows, or set `cycle: true` to use them again",
        ))
    }

    pub(super) fn file(&mut self, node: &Node) -> Checked<Body> {
        let path = self.unsent_template(node)?;
        if let Some(name) = path.text(&NoUser).ok().filter(|_| path.is_fixed()) {
            let path = self.tables.existing(&name, node, Path::is_file)?;
            self.tables.uploads.push(path);
        }
        Ok(Body::File(path, self.tables.folder_of(node.at).to_owned()))
    }
}
