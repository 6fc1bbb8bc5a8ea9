package fetch

import "time"

// progress is what tells a partition that the client has stopped delivering from
// one that is merely quiet. Its times are readings of Controller.waited, so a
// backlog of other partitions, or a member that is not polling, does not count.
type progress struct {
	heardAt  time.Duration // the last message, or order to the client
	behind   bool          // since then, the broker has been seen to have records for it
	behindAt time.Duration
}

// Waited adds the time of a poll that took everything the client had.
func (c *Controller) Waited(d time.Duration) { c.waited += d }

// Heard starts again the clocks that say how long p has been quiet, or starved.
func (c *Controller) Heard(p *Partition) { p.progress = progress{heardAt: c.waited} }

// Quiet returns how long polls have waited since p had a message. It is 0 for a
// partition that is not being fetched.
func (c *Controller) Quiet(p *Partition) time.Duration {
	if p.paused || !p.Accepts() {
		return 0
	}
	return c.waited - p.progress.heardAt
}

// Compare reports whether p's bounds, which the broker has just confirmed, leave
// records to be fetched.
func (c *Controller) Compare(p *Partition) (behind bool) {
	behind = c.Quiet(p) > 0 && p.end > max(p.Next(), p.first, 0)
	if behind != p.progress.behind {
		p.progress.behind, p.progress.behindAt = behind, c.waited
	}
	return behind
}

// Starved returns how long polls have waited in vain for records of p that the
// broker is known to have.
func (c *Controller) Starved(p *Partition) time.Duration {
	if !p.progress.behind {
		return 0
	}
	return c.waited - p.progress.behindAt
}
