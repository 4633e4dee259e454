// SPDX-License-Identifier: GPL-2.0 OR Apache-2.0
/*
 * Just enough verbs for the kernel's MAD layer and IPoIB. Every send succeeds
 * at once, but only those of QP1 reach the wire.
 */

#include "card.h"

#include <linux/version.h>

#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 11, 0)
typedef struct uverbs_attr_bundle create_cq_context;
#else
typedef struct ib_udata create_cq_context;
#endif

/* A request turns into its own completion, so no queue can overflow. */
struct card_work {
	struct list_head link;
	struct ib_wc wc;
	struct ib_sge buffer; /* Of a receive. */
};

struct card_pd {
	struct ib_pd ibpd;
};

struct card_ah {
	struct ib_ah ibah;
	struct rdma_ah_attr attr;
};

struct card_cq {
	struct ib_cq ibcq;
	struct list_head completions;
	bool armed;
};

struct card_qp {
	struct ib_qp ibqp;
	struct list_head receives;
	enum ib_qp_state state;
	bool signals_all;
};

#define to_ah(ah) container_of(ah, struct card_ah, ibah)
#define to_cq(cq) container_of(cq, struct card_cq, ibcq)
#define to_qp(qp) container_of(qp, struct card_qp, ibqp)

static struct card_qp *qp1_of[CARD_PORTS + 1]; /* Guarded by card_lock. */

/* Work */

static struct card_work *new_work(struct card_qp *qp, u64 id,
				  enum ib_wc_opcode opcode)
{
	struct card_work *work = kzalloc(sizeof(*work), GFP_ATOMIC);

	if (!work)
		return NULL;
	INIT_LIST_HEAD(&work->link);
	work->wc.wr_id = id;
	work->wc.opcode = opcode;
	work->wc.qp = &qp->ibqp;
	return work;
}

static void free_work(struct card_work *work)
{
	list_del(&work->link);
	kfree(work);
}

/*
 * The handler runs under card_lock, so it cannot outlive its queue. That is
 * safe because the handlers of both consumers only schedule their polling.
 */
static void finish(struct card_work *work, struct ib_cq *ibcq,
		   enum ib_wc_status status)
{
	struct card_cq *cq = to_cq(ibcq);

	work->wc.status = status;
	list_move_tail(&work->link, &cq->completions);
	if (cq->armed && ibcq->comp_handler) {
		cq->armed = false;
		ibcq->comp_handler(ibcq, ibcq->cq_context);
	}
}

static void flush_receives(struct card_qp *qp)
{
	struct card_work *work, *next;

	list_for_each_entry_safe(work, next, &qp->receives, link)
		finish(work, qp->ibqp.recv_cq, IB_WC_WR_FLUSH_ERR);
}

static void discard_from(struct list_head *list, struct card_qp *qp)
{
	struct card_work *work, *next;

	list_for_each_entry_safe(work, next, list, link)
		if (work->wc.qp == &qp->ibqp)
			free_work(work);
}

static void discard_work(struct card_qp *qp)
{
	discard_from(&qp->receives, qp);
	discard_from(&to_cq(qp->ibqp.send_cq)->completions, qp);
	discard_from(&to_cq(qp->ibqp.recv_cq)->completions, qp);
}

/*
 * Hands a packet to the port's QP1, with `origin` as the addressing part of its
 * completion. Like any datagram, it is lost if no buffer is waiting.
 */
void card_receive(u32 port, const struct card_packet *packet,
		  const struct ib_wc *origin)
{
	struct card_qp *qp = qp1_of[port];
	struct card_work *work;
	struct ib_wc wc = *origin;

	if (!qp || qp->state != IB_QPS_RTS || list_empty(&qp->receives))
		return;
	work = list_first_entry(&qp->receives, struct card_work, link);
	if (work->buffer.length < sizeof(*packet)) {
		finish(work, qp->ibqp.recv_cq, IB_WC_LOC_LEN_ERR);
		return;
	}
	memcpy((void *)(uintptr_t)work->buffer.addr, packet, sizeof(*packet));

	wc.wr_id = work->wc.wr_id;
	wc.qp = &qp->ibqp;
	wc.opcode = IB_WC_RECV;
	wc.byte_len = sizeof(*packet);
	wc.src_qp = 1;
	wc.port_num = port;
	work->wc = wc;
	finish(work, qp->ibqp.recv_cq, IB_WC_SUCCESS);
}

/* Posting */

static int post_one_send(struct card_qp *qp, const struct ib_send_wr *wr)
{
	struct card_work *work;

	if (qp->state != IB_QPS_RTS && qp->state != IB_QPS_ERR)
		return -EINVAL;
	work = new_work(qp, wr->wr_id, IB_WC_SEND);
	if (!work)
		return -ENOMEM;
	if (qp->state == IB_QPS_ERR) {
		finish(work, qp->ibqp.send_cq, IB_WC_WR_FLUSH_ERR);
		return 0;
	}

	if (qp->signals_all || wr->send_flags & IB_SEND_SIGNALED)
		finish(work, qp->ibqp.send_cq, IB_WC_SUCCESS);
	else
		free_work(work);
	if (qp->ibqp.qp_type == IB_QPT_GSI)
		card_transmit(qp->ibqp.port, ud_wr(wr),
			      &to_ah(ud_wr(wr)->ah)->attr);
	return 0;
}

static int post_one_recv(struct card_qp *qp, const struct ib_recv_wr *wr)
{
	struct card_work *work;

	if (qp->state == IB_QPS_RESET || wr->num_sge != 1)
		return -EINVAL;
	work = new_work(qp, wr->wr_id, IB_WC_RECV);
	if (!work)
		return -ENOMEM;
	work->buffer = wr->sg_list[0];
	list_add_tail(&work->link, &qp->receives);
	if (qp->state == IB_QPS_ERR)
		flush_receives(qp);
	return 0;
}

static int card_post_send(struct ib_qp *ibqp, const struct ib_send_wr *wr,
			  const struct ib_send_wr **bad_wr)
{
	unsigned long flags;
	int err = 0;

	spin_lock_irqsave(&card_lock, flags);
	for (; wr && !err; wr = wr->next) {
		err = post_one_send(to_qp(ibqp), wr);
		if (err)
			*bad_wr = wr;
	}
	spin_unlock_irqrestore(&card_lock, flags);
	return err;
}

static int card_post_recv(struct ib_qp *ibqp, const struct ib_recv_wr *wr,
			  const struct ib_recv_wr **bad_wr)
{
	unsigned long flags;
	int err = 0;

	spin_lock_irqsave(&card_lock, flags);
	for (; wr && !err; wr = wr->next) {
		err = post_one_recv(to_qp(ibqp), wr);
		if (err)
			*bad_wr = wr;
	}
	spin_unlock_irqrestore(&card_lock, flags);
	return err;
}

/* Queue pairs */

static int card_create_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *attr,
			  struct ib_udata *udata)
{
	static atomic_t last_number = ATOMIC_INIT(1);
	struct card_qp *qp = to_qp(ibqp);

	INIT_LIST_HEAD(&qp->receives);
	qp->signals_all = attr->sq_sig_type == IB_SIGNAL_ALL_WR;

	switch (attr->qp_type) {
	case IB_QPT_SMI:
		ibqp->qp_num = 0;
		return 0;
	case IB_QPT_GSI:
		ibqp->qp_num = 1;
		spin_lock_irq(&card_lock);
		qp1_of[attr->port_num] = qp;
		spin_unlock_irq(&card_lock);
		return 0;
	case IB_QPT_UD:
		ibqp->qp_num = atomic_inc_return(&last_number);
		return 0;
	default:
		return -EOPNOTSUPP;
	}
}

static int card_modify_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
			  struct ib_udata *udata)
{
	struct card_qp *qp = to_qp(ibqp);

	if (!(mask & IB_QP_STATE))
		return 0;
	spin_lock_irq(&card_lock);
	qp->state = attr->qp_state;
	if (qp->state == IB_QPS_ERR)
		flush_receives(qp);
	else if (qp->state == IB_QPS_RESET)
		discard_work(qp);
	spin_unlock_irq(&card_lock);
	return 0;
}

static int card_destroy_qp(struct ib_qp *ibqp, struct ib_udata *udata)
{
	spin_lock_irq(&card_lock);
	if (ibqp->qp_type == IB_QPT_GSI)
		qp1_of[ibqp->port] = NULL;
	discard_work(to_qp(ibqp));
	spin_unlock_irq(&card_lock);
	return 0;
}

/* Completion queues. Each is empty again once its queue pairs are gone. */

static int card_create_cq(struct ib_cq *ibcq,
			  const struct ib_cq_init_attr *attr,
			  create_cq_context *context)
{
	INIT_LIST_HEAD(&to_cq(ibcq)->completions);
	ibcq->cqe = attr->cqe;
	return 0;
}

static int card_destroy_cq(struct ib_cq *ibcq, struct ib_udata *udata)
{
	return 0;
}

static int card_poll_cq(struct ib_cq *ibcq, int limit, struct ib_wc *wc)
{
	struct card_work *work, *next;
	unsigned long flags;
	int count = 0;

	spin_lock_irqsave(&card_lock, flags);
	list_for_each_entry_safe(work, next, &to_cq(ibcq)->completions, link) {
		if (count == limit)
			break;
		wc[count++] = work->wc;
		free_work(work);
	}
	spin_unlock_irqrestore(&card_lock, flags);
	return count;
}

static int card_req_notify_cq(struct ib_cq *ibcq, enum ib_cq_notify_flags how)
{
	struct card_cq *cq = to_cq(ibcq);
	unsigned long flags;
	bool missed;

	spin_lock_irqsave(&card_lock, flags);
	cq->armed = true;
	missed = !list_empty(&cq->completions);
	spin_unlock_irqrestore(&card_lock, flags);
	return missed && how & IB_CQ_REPORT_MISSED_EVENTS;
}

/* Address handles. The core keeps the source GID alive as long as each. */

static int card_create_ah(struct ib_ah *ibah, struct rdma_ah_init_attr *init,
			  struct ib_udata *udata)
{
	to_ah(ibah)->attr = *init->ah_attr;
	return 0;
}

static int card_query_ah(struct ib_ah *ibah, struct rdma_ah_attr *attr)
{
	*attr = to_ah(ibah)->attr;
	attr->grh.sgid_attr = NULL; /* The caller gets no reference. */
	return 0;
}

static int card_destroy_ah(struct ib_ah *ibah, u32 flags)
{
	return 0;
}

/* Verbs that must exist before the kernel's consumers will use a device. */

static int ignore_pd(struct ib_pd *ibpd, struct ib_udata *udata)
{
	return 0;
}

static int ignore_group(struct ib_qp *ibqp, union ib_gid *gid, u16 lid)
{
	return 0;
}

static struct ib_mr *refuse_mr(struct ib_pd *ibpd, int access)
{
	return ERR_PTR(-EOPNOTSUPP);
}

static int ignore_mr(struct ib_mr *ibmr, struct ib_udata *udata)
{
	return 0;
}

const struct ib_device_ops card_verbs_ops = {
	.alloc_pd = ignore_pd,
	.attach_mcast = ignore_group,
	.create_ah = card_create_ah,
	.create_cq = card_create_cq,
	.create_qp = card_create_qp,
	.dealloc_pd = ignore_pd,
	.dereg_mr = ignore_mr,
	.destroy_ah = card_destroy_ah,
	.destroy_cq = card_destroy_cq,
	.destroy_qp = card_destroy_qp,
	.detach_mcast = ignore_group,
	.get_dma_mr = refuse_mr,
	.modify_qp = card_modify_qp,
	.poll_cq = card_poll_cq,
	.post_recv = card_post_recv,
	.post_send = card_post_send,
	.query_ah = card_query_ah,
	/* Unreachable without user contexts, and its type varies by kernel. */
	.reg_user_mr = (void *)refuse_mr,
	.req_notify_cq = card_req_notify_cq,

	INIT_RDMA_OBJ_SIZE(ib_ah, card_ah, ibah),
	INIT_RDMA_OBJ_SIZE(ib_cq, card_cq, ibcq),
	INIT_RDMA_OBJ_SIZE(ib_pd, card_pd, ibpd),
	INIT_RDMA_OBJ_SIZE(ib_qp, card_qp, ibqp),
};
