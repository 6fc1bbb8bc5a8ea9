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

// limitLockWait is the time that an earlier owner gets to end its transaction.
// A shorter statement_timeout of the service's own must not get in first.
const limitLockWait = `select set_config('lock_timeout', '1s', true), set_config('statement_timeout', '0', true)`

// statements are the SQL for one table. Those on a row take the group, topic,
// partition and owner as $1 to $4.
type statements struct {
	table, versions string // quoted

	claim, move, read string
	// These end the session whose transaction holds the row: evictAny whoever
	// its owner is (it takes no $4), evictOwn only while its owner is $4.
	evictAny, evictOwn string
}

func newStatements(table, versions string) statements {
	const row = ` where o.group_id = $1 and o.topic = $2 and o.partition = $3 `
	// The xmax of a row is the transaction that has updated or locked it.
	evict := `select pg_terminate_backend(l.pid) from ` + table + ` o
		join pg_locks l on l.transactionid = o.xmax and l.mode = 'ExclusiveLock' and l.granted` + row
	return statements{
		table:    table,
		versions: versions,

		claim: `insert into ` + table + ` (group_id, topic, partition, owner, next_offset) values ($1, $2, $3, $4, $5)
			on conflict (group_id, topic, partition) do update set owner = excluded.owner, updated_at = now()
			returning next_offset`,
		move: `update ` + table + ` o set next_offset = $6, updated_at = now()` + row + `and o.owner = $4 and o.next_offset = $5`,
		read: `select o.next_offset from ` + table + ` o` + row + `and o.owner = $4 for share`,

		evictAny: evict,
		evictOwn: evict + `and o.owner = $4`,
	}
}
