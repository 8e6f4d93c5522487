//! MariaDB's row binlog, read as a replica reads it.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::StreamExt;
use mysql_async::binlog::events::{EventData, RowsEventData};
use mysql_async::binlog::row::BinlogRow;
use mysql_async::prelude::Queryable;
use mysql_async::{BinlogStream, BinlogStreamRequest, Conn, Opts};
use tokio::runtime::Handle;

use super::{Event, Source};
use crate::sync::Parts;
use crate::sync::metrics::Metrics;
use crate::sync::tables::{Row, Table};

/// Any number that no other replica of the server has.
const REPLICA_ID: u32 = 0x6368_6174;

#[derive(Clone, PartialEq, PartialOrd)]
struct Position {
    file: String,
    offset: u64,
}

pub(crate) struct Binlog {
    options: Opts,
    runtime: Handle,
    /// The end of the last transaction whose events were returned.
    position: Position,
    session: Option<Session>,
}

struct Session {
    stream: BinlogStream,
    status: Conn,
}

impl Binlog {
    pub(crate) fn from_now(options: &Opts, runtime: &Handle) -> Result<Self> {
        runtime.block_on(async {
            let mut status = Conn::new(options.clone()).await?;
            let usable =
                "SELECT @@log_bin AND @@binlog_format = 'ROW' AND @@binlog_row_image = 'FULL'";
            ensure!(
                status.query_first(usable).await? == Some(true),
                "MariaDB writes no full row binlog; start it with --log-bin --binlog-format=ROW \
                 --binlog-row-image=FULL"
            );
            let position = last_visible(&mut status).await?;
            let session = Some(Session::open(options, &position).await?);
            Ok(Self { options: options.clone(), runtime: runtime.clone(), position, session })
        })
    }

    async fn next_transaction(&mut self, metrics: &Metrics) -> Result<Vec<Event>> {
        let mut session = match self.session.take() {
            Some(session) => session,
            None => Session::open(&self.options, &self.position).await?,
        };
        let (mut events, mut position) = (Vec::new(), self.position.clone());
        loop {
            let entry = session.stream.next().await.context("MariaDB ended the binlog")??;
            match entry.read_data()? {
                Some(EventData::RotateEvent(next))
                    if !next.is_fake() && entry.header().log_pos() > 0 =>
                {
                    position.file = next.name().into_owned();
                }
                Some(EventData::RowsEvent(rows)) => {
                    events.extend(metrics.finding(|| self.decode(&rows, &session.stream))?);
                }
                Some(EventData::XidEvent(_)) => {
                    position.offset = entry.header().log_pos().into();
                    break;
                }
                _ => {}
            }
        }
        // A transaction reaches the binlog just before readers can see it. Wait until they can, or
        // a builder would read the old rows.
        while !events.is_empty() && last_visible(&mut session.status).await? < position {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        (self.position, self.session) = (position, Some(session));
        Ok(events)
    }

    fn decode(&self, rows: &RowsEventData, stream: &BinlogStream) -> Result<Vec<Event>> {
        let map = stream.get_tme(rows.table_id()).context("rows of a table that was not mapped")?;
        let ours = Some(&*map.database_name()) == self.options.db_name();
        let Some(table) = Table::all().find(|table| ours && table.name() == map.table_name())
        else {
            return Ok(Vec::new());
        };
        let event = |images: std::io::Result<(Option<BinlogRow>, Option<BinlogRow>)>| {
            let (before, after) = images?;
            Ok(Event::new(table, before.map(row).transpose()?, after.map(row).transpose()?))
        };
        rows.rows(map).map(event).collect()
    }
}

impl Source for Binlog {
    fn next(&mut self, parts: &Parts) -> Result<Vec<Event>> {
        self.runtime.clone().block_on(self.next_transaction(&parts.metrics))
    }
}

impl Session {
    async fn open(options: &Opts, from: &Position) -> Result<Self> {
        let request = BinlogStreamRequest::new(REPLICA_ID)
            .with_filename(from.file.as_bytes())
            .with_pos(from.offset);
        let stream = Conn::new(options.clone()).await?.get_binlog_stream(request).await;
        Ok(Self {
            stream: stream.context("cannot read the binlog; the user needs REPLICATION SLAVE")?,
            status: Conn::new(options.clone()).await?,
        })
    }
}

/// The end of the last transaction that a new reader sees.
async fn last_visible(connection: &mut Conn) -> Result<Position> {
    let status = connection.query("SHOW STATUS LIKE 'Binlog_snapshot_%'").await?;
    let mut status: HashMap<String, String> = status.into_iter().collect();
    let mut take = |name| status.remove(name).context("the server is not MariaDB");
    Ok(Position {
        file: take("Binlog_snapshot_file")?,
        offset: take("Binlog_snapshot_position")?.parse()?,
    })
}

fn row(image: BinlogRow) -> Result<Row> {
    let (id, parent_id, text, updated_at) = mysql_async::from_row_opt(image.try_into()?)?;
    Ok(Row { id, parent_id, text, updated_at })
}
