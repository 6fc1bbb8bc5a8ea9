package pgstore

// A cursor WITH HOLD is run when its transaction commits, and this one fails.
// So nothing can commit the transaction without closing it first: not a
// handler's own COMMIT, which would move the offset with half the writes. And
// it can be closed only in the transaction that declared it, so a handler's
// ROLLBACK and BEGIN do not go unnoticed either.
const (
	declareGuard = `declare harken_guard cursor with hold for
		select current_setting('pgstore: only the container may commit this transaction')`
	guardedCommit = `close harken_guard; commit`
)

// limitLockWait sets the transaction's lock_timeout to $1. A shorter
// statement_timeout of the service's own must not get in first.
const limitLockWait = `select set_config('lock_timeout', $1, true), set_config('statement_timeout', '0', true)`

// rowWait is the time that another owner gets to end its transaction.
const rowWait = "1s"

// These two surround the move, which shares its transaction with the handler.
const (
	shortenLockWait = `select set_config('harken.lock_timeout', current_setting('lock_timeout'), true),
		set_config('lock_timeout', '` + rowWait + `', true)`
	restoreLockWait = `select set_config('lock_timeout', current_setting('harken.lock_timeout'), true)`
)

// statements are the SQL for one table. Those on a row take the group, topic,
// partition and owner as $1 to $4.
type statements struct {
	table, versions string // quoted

	claim, move, read string
	claimByName       string // for a table without the column topic_id
	// These end the session whose transaction holds the row: evictAny whoever
	// its owner is (it takes no $4), evictOwn only while its owner is $4.
	evictAny, evictOwn string
}

func newStatements(table, versions string) statements {
	const (
		row      = ` where o.group_id = $1 and o.topic = $2 and o.partition = $3 `
		ifExists = ` on conflict (group_id, topic, partition) do update set updated_at = now(), `
	)
	insert := `insert into ` + table + ` as o (group_id, topic, partition, owner, next_offset`
	// The xmax of a row is the transaction that has updated or locked it.
	evict := `select pg_terminate_backend(l.pid) from ` + table + ` o
		join pg_locks l on l.transactionid = o.xmax and l.mode = 'ExclusiveLock' and l.granted` + row
	return statements{
		table:    table,
		versions: versions,

		claim: insert + `, topic_id) values ($1, $2, $3, $4, $5, $6)` + ifExists + `owner = excluded.owner,
			next_offset = case when excluded.topic_id = '' or o.topic_id in ('', excluded.topic_id) then o.next_offset else 0 end,
			topic_id = coalesce(nullif(excluded.topic_id, ''), o.topic_id)
			returning next_offset`,
		claimByName: insert + `) values ($1, $2, $3, $4, $5)` + ifExists + `owner = excluded.owner returning next_offset`,

		// Under SERIALIZABLE an update would conflict with those of other
		// partitions, through the table or index page that it reads to find its
		// row. An insert finds the row without such a read. A stale move sets a
		// null and fails, which frees the row at once. If the row was missing,
		// the move returns false and must be rolled back.
		move: insert + `) values ($1, $2, $3, '', $6)` + ifExists +
			`next_offset = case when o.owner = $4 and o.next_offset = $5 then excluded.next_offset end
			returning o.owner = $4`,
		read: `select o.next_offset from ` + table + ` o` + row + `and o.owner = $4 for share`,

		evictAny: evict,
		evictOwn: evict + `and o.owner = $4`,
	}
}
